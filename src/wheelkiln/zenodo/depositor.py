"""The depositor gathers all that a Zenodo deposit needs from the project and the environment."""

import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from wheelkiln import console
from wheelkiln.config import Project
from wheelkiln.config.sections import ZENODO_RECORD_ID
from wheelkiln.errors import ConfigError, Location, listing, needs_extra
from wheelkiln.zenodo import committed, handmade, privacy, record, sync
from wheelkiln.zenodo.metadata import Metadata, gather_metadata
from wheelkiln.zenodo.value import Json

with needs_extra("publish"):
    from wheelkiln.zenodo import lookup
    from wheelkiln.zenodo.client import Client
    from wheelkiln.zenodo.deposit import Deposit, Outcome

_ZENODO_URL = "https://zenodo.org"
_ZENODO_HOSTS = ("zenodo.org", "www.zenodo.org", "sandbox.zenodo.org")
_NEW_RECORD = "new"  # what a user writes in place of a record's id
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_VISIBLE_ASCII = re.compile("[!-~]+")


class Depositor:
    """A depositor puts a project's files on Zenodo: first `prepare`, and then `publish`.

    Making one checks the metadata and the token's form, and looks up grants and communities. Do
    that before anything is built or uploaded, so that a mistake stops the run early.
    """

    _deposit: Deposit  # set by `prepare`

    def __init__(
        self,
        project: Project,
        url: str | None,
        asked_record: str,
        timeout: float,
        former_name: str = "",
    ) -> None:
        """Set up a deposit to the server at `url`, or to Zenodo itself.

        `asked_record` is the value of --record: a record's id, "new", or empty if not given.
        `former_name` is that of --formerly.
        """
        privacy.require_public_project(project)
        self._names = [name for name in (project.name, former_name) if name]
        self._record_id = _choose_record_id(project, asked_record)
        # Only the flag can ask for a second record with the same title. The config cannot.
        self._allow_same_title = asked_record.lower() == _NEW_RECORD

        self._metadata = _load_metadata(project)
        if not self._metadata.fields.get("creators"):
            hint = "Add authors to pyproject.toml or CITATION.cff."
            raise ConfigError("A record needs creators.", hint)
        unsupported_keys = record.find_unsupported_keys(self._metadata)
        if unsupported_keys:
            keys = listing(unsupported_keys)
            console.warn(f"A deposit cannot carry {keys}: add that on the record's page.")

        url = url or _ZENODO_URL
        _require_safe_url(url)
        self._client = Client(url, _read_token(), timeout)
        self._funding = self._look_up_funding()
        self._community_name_by_id = self._look_up_communities()

    def prepare(self, files: Sequence[Path], version: str, notes: str) -> Outcome:
        """Make a complete draft with these files and release notes, unless it is published."""
        privacy.require_public_files(files)
        server = record.ServerTerms(
            publisher=_name_publisher(self._client.site_url),
            funding=self._funding,
            missing_licenses=self._look_up_missing_licenses(),
            has_notes_type=lookup.has_term(self._client, "descriptiontypes", "notes"),
        )
        today = datetime.now(UTC).date().isoformat()
        project_record = record.build_record(self._metadata, server, version, today, notes)
        self._deposit = Deposit(self._client, project_record, files, self._names)
        outcome = self._deposit.prepare(self._record_id, allow_same_title=self._allow_same_title)
        if self._community_name_by_id and not outcome.published:
            names = listing(self._community_name_by_id.values())
            console.note(f"The record is submitted to {names} when wheelkiln publishes it.")
        return outcome

    def publish(self, draft: Outcome) -> Outcome:
        """Publish the draft that `prepare` returned, and submit it to the project's communities."""
        outcome = self._deposit.publish(draft)
        if self._community_name_by_id and not outcome.from_github:
            self._deposit.submit_to_communities(outcome, self._community_name_by_id)
        return outcome

    def _look_up_funding(self) -> list[Json]:
        """Return the server's funding entry for each distinct grant of the project."""
        grants = self._metadata.fields.get("grants") or ()
        grant_ids = dict.fromkeys(grant["id"] for grant in grants)
        return [lookup.look_up_funding(self._client, grant_id) for grant_id in grant_ids]

    def _look_up_missing_licenses(self) -> frozenset[str]:
        """Return the ids of the project's licences that Zenodo has and this server lacks."""
        missing_ids = set()
        for license_id in self._metadata.licenses:
            if not lookup.has_term(self._client, "licenses", license_id):
                missing_ids.add(license_id)
        return frozenset(missing_ids)

    def _look_up_communities(self) -> dict[str, str]:
        """Return the name of each of the project's communities, under its id on the server."""
        name_by_id = {}
        for community in self._metadata.fields.get("communities") or ():
            name = community["identifier"]
            name_by_id[lookup.look_up_community_id(self._client, name)] = name
        return name_by_id


def _choose_record_id(project: Project, asked_record: str) -> str | None:
    """Return the id of the record to add a version to, or None for a new record.

    `asked_record` is the value of --record, which wins over release.zenodo_record.
    """
    choice = asked_record.lower()
    if not choice:
        configured = project.release.get("zenodo_record")
        choice = configured.text if configured else _NEW_RECORD
    if choice == _NEW_RECORD:
        return None
    if not re.fullmatch(ZENODO_RECORD_ID, choice):
        message = f"{choice!r} is neither a record's id nor {_NEW_RECORD}."
        raise ConfigError(message, at=Location("--record"))
    return choice


def _load_metadata(project: Project) -> Metadata:
    """Return the project's metadata, with the fields of a hand-made .zenodo.json laid over it.

    A file that was written by hand is what its author wants deposited.
    """
    metadata = gather_metadata(project, for_deposit=True)
    content = committed.read(project.root)
    if not content or committed.compare(content, metadata.fields).state in ("missing", "current"):
        return metadata
    if committed.is_unedited(content):
        handmade.require_agreement(project, content)
        return metadata
    sync.require_acceptable(project)
    return handmade.lay_over(metadata, content)


def _name_publisher(url: str) -> str:
    """Return the publisher of a record on a server: Zenodo, or else the server's host."""
    host = urlsplit(url).hostname or ""
    return "Zenodo" if host in _ZENODO_HOSTS else host


def _read_token() -> str:
    """Return $ZENODO_TOKEN, and hide it in all output. Raise ConfigError if it is no token."""
    token = os.environ.get("ZENODO_TOKEN", "").strip()
    console.conceal(token)
    hint = "Make one in Zenodo's settings, with deposit:write and deposit:actions."
    if not token:
        raise ConfigError("ZENODO_TOKEN is not set.", hint)
    if not _VISIBLE_ASCII.fullmatch(token):
        raise ConfigError("ZENODO_TOKEN holds more than a token.", hint)
    return token


def _require_safe_url(url: str) -> None:
    """Raise ConfigError unless a URL is https or loopback, and has no user name and no query."""
    parts = urlsplit(url)
    is_loopback = parts.scheme == "http" and parts.hostname in _LOOPBACK_HOSTS
    keeps_token_private = parts.scheme == "https" or is_loopback
    if not keeps_token_private or not parts.hostname or parts.username or parts.query:
        message = "Zenodo's URL must start with https://, and hold no credentials."
        hint = "The token goes in ZENODO_TOKEN. Plain http is for loopback only."
        raise ConfigError(message, hint)
