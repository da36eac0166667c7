"""Uploads through twine, which knows .pypirc, TWINE_*, keyring and trusted publishing."""

import argparse
import configparser
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from twine.exceptions import NonInteractive, TwineException
from twine.package import PackageFile
from twine.settings import Settings

from wheelkiln import console, http
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.index import attestations, trusted
from wheelkiln.index.destination import Destination


class Uploader:
    def __init__(self, destination: Destination, configured: str) -> None:
        self._timeout = destination.timeout
        with _explained():
            self.settings = Settings.from_argparse(_twine_options(destination, configured))
            self.url = str(self.settings.repository_config["repository"])
            self.settings.check_repository_url()

    @cached_property
    def is_trusted(self) -> bool:
        return trusted.is_used(self.settings.auth)

    @property
    def has_one_exchange(self) -> bool:
        """Whether its token, once it is there, cannot be renewed."""
        return self.is_trusted and trusted.has_one_exchange()

    def foresee_credentials(self) -> None:
        """Before a build. An exchange starts a clock, so it waits if it can."""
        if not self.is_trusted or trusted.expires_soon():
            self.credentials()

    def credentials(self) -> tuple[str, str]:
        """Asked for as late as possible: a dry run against a public index needs none."""
        with _explained():
            pair = self.settings.username or "", self.settings.password or ""
        console.conceal(pair[1])
        return pair

    def prepare(self, path: Path) -> PackageFile:
        """With the attestations that lie beside the file."""
        with _explained():
            package = PackageFile.from_filename(str(path), None)
            if found := attestations.beside(path):
                package.add_attestations(list(map(str, found)))
        return package

    def upload(self, package: PackageFile) -> None:
        can_renew = all(self.credentials()) and not self.has_one_exchange
        with _explained(), redirect_stdout(sys.stderr):
            repository = self.settings.create_repository()
            if can_renew:  # This one renews a trusted publisher's short-lived token.
                repository.session.auth = self.settings.auth.authenticator
            http.add_timeout(repository.session, self._timeout)
            with repository.session:
                answer = repository.upload(package)
        if not 200 <= answer.status_code < 300:
            is_page = "html" in answer.text[:200].lower()
            detail = "" if is_page else " ".join(answer.text.split())[:400]
            raise WheelkilnError(
                f"{self.url} refused {package.basefilename}: {answer.status_code} {answer.reason}",
                console.printable(detail),
                "It redirects: check the URL, and its final slash." if answer.is_redirect else "",
                "Check the user name and the token." if answer.status_code in (401, 403) else "",
            )


def _twine_options(destination: Destination, configured: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    Settings.register_argparse_arguments(parser)
    options = parser.parse_args([])
    named = destination.chosen(configured)
    options.repository, options.repository_url = (
        ("pypi", named) if "://" in named else (named, None)
    )
    for secret in (options.password, urlsplit(options.repository_url or "").password):
        console.conceal(secret or "", unquote(secret or ""))
    # In CI, a secret that is not set arrives as an empty variable.
    options.username, options.password = options.username or None, options.password or None
    options.non_interactive = options.non_interactive or not sys.stdin.isatty()
    options.disable_progress_bar = not sys.stderr.isatty()
    return options


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except NonInteractive:
        raise ConfigError(
            "There are no credentials for the index.",
            "Set TWINE_USERNAME and TWINE_PASSWORD, or use .pypirc, keyring or trusted publishing.",
        ) from None
    except (TwineException, configparser.Error) as error:
        if isinstance(error.__context__ or error, configparser.Error):
            # The parser's own message quotes the line, which may hold a password.
            hint = "Each line is a [section], or KEY = VALUE. Save it without a byte order mark."
            raise ConfigError(".pypirc is malformed.", hint) from None
        raise ConfigError(f"twine: {error}") from None
    except requests.RequestException as error:
        message = f"The connection to the index failed: {http.cause(error)}"
        raise WheelkilnError(message, "Run the command again: it skips what has arrived.") from None
