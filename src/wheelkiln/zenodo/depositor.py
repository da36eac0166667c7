"""Prepares a Zenodo deposit of a project's files."""

import json
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from wheelkiln import console
from wheelkiln.config import Project
from wheelkiln.errors import ConfigError, Location, listing, needs_extra
from wheelkiln.zenodo import committed, record, rules, upkeep, vocabulary
from wheelkiln.zenodo.metadata import Metadata, gather

with needs_extra("publish"):
    from wheelkiln.zenodo import catalogue
    from wheelkiln.zenodo.client import Client
    from wheelkiln.zenodo.deposit import Deposit, Outcome

ZENODO = "https://zenodo.org"
NEW = "new"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Depositor:
    """Made before anything is built or uploaded, so that a fault stops the run early."""

    def __init__(
        self, project: Project, url: str | None, asked_record: str, timeout: float
    ) -> None:
        configured = project.release.get("zenodo_record")
        self._record = asked_record or (configured.text if configured else NEW)
        if not re.fullmatch(f"[0-9]+|{NEW}", self._record):
            message = f"{self._record!r} is neither a record's number nor {NEW}."
            raise ConfigError(message, at=Location("--record"))
        self._insists_on_new = asked_record == NEW
        self._metadata = _metadata(project)
        if not self._metadata.fields.get("creators"):
            message = "A record needs creators."
            raise ConfigError(message, "Add authors to pyproject.toml or CITATION.cff.")
        if keys := record.left_out(self._metadata):
            console.warn(f"A deposit cannot carry {listing(keys)}: add that on the record's page.")
        self._client = Client(_safe(url or ZENODO), _token(), timeout)
        grants = dict.fromkeys(grant["id"] for grant in self._metadata.fields.get("grants") or ())
        self._funding = [catalogue.funding(self._client, grant) for grant in grants]
        names = (entry["identifier"] for entry in self._metadata.fields.get("communities") or ())
        self._communities = {catalogue.community_id(self._client, name): name for name in names}

    def prepare(self, files: Sequence[Path], version: str, notes: str) -> Outcome:
        today = datetime.now(UTC).date().isoformat()
        draft = record.draft(self._metadata, self._funding, version, today, notes)
        self._deposit = Deposit(self._client, draft, files)
        existing = "" if self._record == NEW else self._record
        outcome = self._deposit.prepare(existing, beside_namesake=self._insists_on_new)
        if self._communities and not outcome.published:
            names = listing(list(self._communities.values()))
            console.note(f"The record is submitted to {names} when wheelkiln publishes it.")
        return outcome

    def publish(self, draft: Outcome) -> Outcome:
        outcome = self._deposit.publish(draft)
        if self._communities and not outcome.from_github:
            self._deposit.submit(outcome, self._communities)
        return outcome


def _metadata(project: Project) -> Metadata:
    """A .zenodo.json that was written by hand is what its author wants deposited."""
    gathered, content = gather(project, for_deposit=True), committed.read(project.root)
    if not content or committed.compare(content, gathered.fields).state != "hand-made":
        return gathered
    upkeep.require_acceptable(project.root)
    fields = {k: v for k, v in json.loads(content).items() if k in rules.KEYS and v}
    stated = fields.get("license")
    name = stated["id"] if isinstance(stated, dict) else stated
    if name:
        licenses = (vocabulary.licenses()[vocabulary.license_id(name) or ""],)
        gathered = gathered._replace(licenses=licenses, custom_licenses=())
    defaulted = gathered.defaulted.difference(fields)
    return gathered._replace(fields=gathered.fields | fields, defaulted=defaulted)


def _token() -> str:
    token = os.environ.get("ZENODO_TOKEN", "").strip()
    console.conceal(token)
    if not re.fullmatch("[!-~]+", token):
        message = "ZENODO_TOKEN holds more than a token." if token else "ZENODO_TOKEN is not set."
        hint = "Make one in Zenodo's settings, with deposit:write and deposit:actions."
        raise ConfigError(message, hint)
    return token


def _safe(url: str) -> str:
    parts = urlsplit(url)
    is_private = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    if not is_private or not parts.hostname or parts.username or parts.query:
        message = "Zenodo's URL must start with https://, and hold no credentials."
        hint = "The token goes in ZENODO_TOKEN. Plain http is for loopback only."
        raise ConfigError(message, hint)
    return url
