"""Tells PyPI from other indexes, which do not share all of its rules."""

from urllib.parse import urlsplit

from wheelkiln.errors import needs_extra


def is_pypi(repository: str) -> bool:
    """For a section's name in .pypirc, or an upload URL. TestPyPI counts."""
    if "://" not in repository:
        return repository in ("pypi", "testpypi")
    with needs_extra("publish"):
        from twine.utils import DEFAULT_REPOSITORY, TEST_REPOSITORY
    hosts = {urlsplit(url).hostname for url in (DEFAULT_REPOSITORY, TEST_REPOSITORY)}
    return urlsplit(repository).hostname in hosts
