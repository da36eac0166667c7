"""Which index an upload goes to. Only PyPI has all of PyPI's rules."""

from os import environ
from typing import NamedTuple
from urllib.parse import urlsplit

from wheelkiln.config.sections import NO_REPOSITORY


class Destination(NamedTuple):
    """A repository is a section of .pypirc, or an upload URL."""

    repository: str
    index_url: str
    timeout: float

    def chosen(self, configured: str) -> str:
        """A flag wins over TWINE_*, and those win over wheelkiln.yaml, unless it says none."""
        if self.repository or configured == NO_REPOSITORY:
            return self.repository or configured
        from_environment = environ.get("TWINE_REPOSITORY_URL") or environ.get("TWINE_REPOSITORY")
        return from_environment or configured or "pypi"


def is_pypi(repository: str) -> bool:
    """TestPyPI counts."""
    if "://" not in repository:
        return repository in ("pypi", "testpypi")
    try:
        from twine.utils import DEFAULT_REPOSITORY, TEST_REPOSITORY
    except ModuleNotFoundError:
        # Nothing can be uploaded then, and `check` only asks whose rules apply.
        # That path is the upload API of Warehouse, the software that PyPI runs.
        return urlsplit(repository).path.strip("/") == "legacy"
    hosts = {urlsplit(url).hostname for url in (DEFAULT_REPOSITORY, TEST_REPOSITORY)}
    return urlsplit(repository).hostname in hosts
