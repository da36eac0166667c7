"""This module decides which index an upload goes to, and whether PyPI's rules apply there.

A repository, as twine calls it, is the name of a section in .pypirc, or an upload URL.
"""

from os import environ
from typing import NamedTuple
from urllib.parse import urlsplit

from wheelkiln.config.sections import NO_REPOSITORY
from wheelkiln.errors import WheelkilnError


class Denied(WheelkilnError):
    """The index does not let this user upload to that project."""


class Destination(NamedTuple):
    """What the command line says about the index to upload to."""

    repository: str  # --repository or --repository-url; empty without either
    index_url: str  # --index-url, which is where pip would look; empty without it
    timeout: float  # in seconds

    def chosen(self, configured: str) -> str:
        """Return the repository to upload to. `configured` is the one in wheelkiln.yaml, if any.

        A flag wins over TWINE_*, and those win over wheelkiln.yaml, unless it says none.
        """
        if self.repository:
            return self.repository
        if configured == NO_REPOSITORY:
            return configured
        from_environment = environ.get("TWINE_REPOSITORY_URL") or environ.get("TWINE_REPOSITORY")
        return from_environment or configured or "pypi"


def is_url(repository: str) -> bool:
    """Return whether a repository is given as an upload URL, and not as a section of .pypirc."""
    return "://" in repository


def is_test_pypi(repository: str, upload_url: str) -> bool:
    """Return whether a repository is TestPyPI, by its name in .pypirc or by its upload URL."""
    from twine.utils import TEST_REPOSITORY

    has_its_host = urlsplit(upload_url).hostname == urlsplit(TEST_REPOSITORY).hostname
    return repository == "testpypi" or has_its_host


def is_pypi(repository: str) -> bool:
    """Return whether a repository, given by its name or its upload URL, is PyPI or TestPyPI."""
    if not is_url(repository):
        return repository in ("pypi", "testpypi")
    try:
        from twine.utils import DEFAULT_REPOSITORY, TEST_REPOSITORY
    except ModuleNotFoundError:
        # Nothing can be uploaded then, and `check` only asks whose rules apply.
        # That path is the upload API of Warehouse, the software that PyPI runs.
        return urlsplit(repository).path.strip("/") == "legacy"
    pypi_hosts = {urlsplit(url).hostname for url in (DEFAULT_REPOSITORY, TEST_REPOSITORY)}
    return urlsplit(repository).hostname in pypi_hosts
