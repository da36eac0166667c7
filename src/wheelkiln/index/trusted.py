"""Trusted publishing: a CI job's identity token is exchanged for one that lasts 15 minutes."""

import base64
import json
import time
from contextlib import suppress
from os import environ

from twine.auth import TOKEN_USERNAME, Resolver

_CI_SYSTEMS = ("GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "CIRCLECI")
_GITLAB_TOKENS = ("PYPI_ID_TOKEN", "TESTPYPI_ID_TOKEN")
_SHORT_LIFE_SECONDS = 5 * 60  # GitLab's, for a job without a timeout


def is_used(auth: Resolver) -> bool:
    """twine would tell only by making the exchange."""
    if not (any(map(environ.get, _CI_SYSTEMS)) and auth.is_pypi()):
        return False
    if auth.input.password or auth.config.get("password") or auth.username != TOKEN_USERNAME:
        return False
    return not auth.get_password_from_keyring()


def has_one_exchange() -> bool:
    """GitLab gives a job one identity token, and PyPI takes each only once."""
    return bool(environ.get("GITLAB_CI"))


def expires_soon() -> bool:
    for name in _GITLAB_TOKENS:
        with suppress(ValueError, LookupError, TypeError):  # twine reports a malformed one.
            claims = json.loads(base64.urlsafe_b64decode(environ[name].split(".")[1] + "=="))
            return bool(claims["exp"] - time.time() <= _SHORT_LIFE_SECONDS)
    return False
