"""Deposits one version. It keeps no state: what is done already is read from the server."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from wheelkiln import console, sizes
from wheelkiln.errors import ConfigError, Problems, WheelkilnError, listing
from wheelkiln.zenodo.client import Client, Json, NotFound
from wheelkiln.zenodo.record import Draft
from wheelkiln.zenodo.revision import is_release_notes, revised

MAX_FILES, MAX_BYTES = 100, 50 * 10**9
# The GitHub integration stores one file, OWNER/REPOSITORY-TAG.zip. No deposited name has a slash.
_GITHUB_ARCHIVE = re.compile(r"[^/]+/.+\.zip")
_REQUEST_IS_OPEN = "already an open inclusion request"


class Outcome(NamedTuple):
    record: str
    doi: str
    url: str
    published: bool
    from_github: bool = False  # Zenodo's GitHub integration made it, and it lacks our files.

    def __str__(self) -> str:
        state = "Published on Zenodo" if self.published else "A draft waits on Zenodo"
        if self.from_github:
            state = "Zenodo's GitHub integration has archived this version's source"
        return f"{state}, with the DOI {self.doi}: {self.url}"


class Deposit:
    def __init__(self, client: Client, draft: Draft, files: Sequence[Path]) -> None:
        _refuse_unfit(files)
        self._client, self._draft = client, draft
        self._title, self._version = draft.stated["title"], draft.stated["version"]
        self._files = {path.name: path for path in files}
        self._checksums = {name: _checksum(path) for name, path in self._files.items()}

    def prepare(self, record: str, *, beside_namesake: bool = False) -> Outcome:
        """A complete draft, or the publication. `record` is "" for a first version."""
        found = self._next_version(record) if record else self._first_version(beside_namesake)
        if _is_from_github(found):
            archive = self._outcome(found)
            console.warn(f"{archive}. Nothing is deposited, as that would give it a second DOI.")
            return archive
        if found["is_published"]:
            return self._published(found)
        path = f"{_path(found['id'])}/draft"
        entries = {e["key"]: e for e in self._client.call("GET", f"{path}/files")["entries"]}
        if unlisted := sorted(entries.keys() - self._files.keys()):
            message = f"The draft {self._outcome(found).url} also holds {listing(unlisted)}."
            raise WheelkilnError(message, "Remove that there, or name it among the files.")
        draft = self._client.call("PUT", path, revised(found, self._draft))
        if "doi" not in draft.get("pids", {}):
            draft = self._client.call("POST", f"{path}/pids/doi")
        for name in self._files:
            self._upload(f"{path}/files", name, entries.get(name))
        return self._outcome(draft)

    def publish(self, draft: Outcome) -> Outcome:
        if draft.published:
            return draft
        path = f"{_path(draft.record)}/draft/actions/publish"
        return self._published(self._client.call("POST", path))

    def submit(self, published: Outcome, communities: Mapping[str, str]) -> None:
        """`communities` has each name under its id. Only a published record can ask several."""
        path, refusals = _path(published.record), []
        joined = self._client.call("GET", path)["parent"].get("communities", {}).get("ids", ())
        for key in (key for key in communities if key not in joined):
            try:
                self._client.call("POST", f"{path}/communities", {"communities": [{"id": key}]})
            except WheelkilnError as error:
                if _REQUEST_IS_OPEN not in str(error):
                    refusals.append(f"{communities[key]}: {' '.join(str(error).split())}")
                    continue
            console.note(f"Submitted to the community {communities[key]}")
        if refusals:
            message = f"{published}, but it was not submitted to every community."
            raise WheelkilnError(message, *refusals, "Mend that, and run the command again.")

    def _next_version(self, record: str) -> Json:
        try:
            latest = self._client.call("GET", f"/records/{record}/versions/latest")
        except NotFound:
            hint = "The sandbox has other numbers than Zenodo itself, and a draft has no versions."
            message = f"{self._client.site} has no published record {record}."
            raise ConfigError(message, hint) from None
        versions = f"{_path(latest['id'])}/versions"
        # The search lags behind, so the latest version is taken from the record itself.
        for existing in sorted((latest, *self._client.search(versions)), key=_is_from_github):
            if self._is_this_version(existing):
                return existing
        draft = self._client.call("POST", versions)  # It gives the open draft, if there is one.
        if (other := draft["metadata"].get("version")) and not self._is_this_version(draft):
            message = f"{self._outcome(draft).url} is an unfinished draft of version {other}."
            raise WheelkilnError(message, "Publish or discard it there first.")
        has_notes = any(
            map(is_release_notes, self._draft.stated.get("additional_descriptions", ()))
        )
        return _without_unheaded_notes(draft, latest) if has_notes else draft

    def _first_version(self, beside_namesake: bool) -> Json:
        """Creating a record twice would give two, so the user's own are searched first."""
        own = self._client.search("/user/records")
        namesakes = [
            r for r in own if r["metadata"].get("title", "").split() == self._title.split()
        ]
        if beside_namesake:
            namesakes = [r for r in namesakes if not _is_from_github(r)]
        same = filter(self._is_this_version, namesakes)
        for hit in sorted(same, key=lambda r: (_is_from_github(r), not r["is_published"])):
            if current := self._as_it_is_now(hit):
                return current
        earlier = [r["id"] for r in namesakes if r["is_published"]]
        if earlier and not beside_namesake:
            raise ConfigError(
                f"Your record {earlier[0]} has this title already.",
                f"To add a version to it, set release: {{zenodo_record: {earlier[0]}}}",
                "For a separate record: wheelkiln zenodo deposit --record new",
            )
        return self._client.call("POST", "/records", revised({}, self._draft))

    def _as_it_is_now(self, hit: Json) -> Json | None:
        """A search can still show a draft that has been published or discarded."""
        for ending in ("", "/draft"):
            try:
                return self._client.call("GET", f"{_path(hit['id'])}{ending}")
            except NotFound:
                continue
        return None

    def _is_this_version(self, record: Json) -> bool:
        """Zenodo's GitHub integration stores the tag, as in v1.0 or demo-1.0."""
        prefix = r"(.*[A-Za-z][-_/])?[vV]?" if _is_from_github(record) else "v?"
        version = record["metadata"].get("version", "")
        return bool(re.fullmatch(prefix + re.escape(self._version), version))

    def _upload(self, files: str, name: str, entry: Json | None) -> None:
        path = f"{files}/{quote(name, safe='')}"
        is_complete = entry and entry["status"] == "completed"
        if entry and is_complete and entry.get("checksum") == self._checksums[name]:
            return
        if entry:  # Writing to a committed file would delete it, with a status of 200.
            self._client.call("DELETE", path)
        console.note(f"Depositing {name} ({sizes.rounded(self._files[name].stat().st_size)})")
        self._client.call("POST", files, [{"key": name}])
        self._client.call("PUT", f"{path}/content", self._files[name])
        if self._client.call("POST", f"{path}/commit").get("checksum") != self._checksums[name]:
            message = f"{name} arrived damaged: its md5 differs."
            raise WheelkilnError(message, "Run the command again.")

    def _published(self, record: Json) -> Outcome:
        there = {name: e.get("checksum") for name, e in record["files"].get("entries", {}).items()}
        if differing := sorted({name for name, _ in there.items() ^ self._checksums.items()}):
            raise WheelkilnError(
                f"Version {self._version} is published at {self._outcome(record).url},"
                f" and differs in {listing(differing)}.",
                "A publication cannot be changed: release a new version.",
            )
        return self._outcome(record)

    def _outcome(self, record: Json) -> Outcome:
        page = "records" if record["is_published"] else "uploads"
        doi = record.get("pids", {}).get("doi", {}).get("identifier", "")
        url = f"{self._client.site}/{page}/{record['id']}"
        return Outcome(str(record["id"]), doi, url, record["is_published"], _is_from_github(record))


def _is_from_github(record: Json) -> bool:
    names = record["files"].get("entries", {})
    return bool(record["is_published"] and names and all(map(_GITHUB_ARCHIVE.fullmatch, names)))


def _without_unheaded_notes(draft: Json, previous: Json) -> Json:
    """Earlier wheelkiln gave a release's notes no heading. They were its first "other" text."""
    texts = previous["metadata"].get("additional_descriptions", ())
    others = [text for text in texts if text["type"]["id"] == "other"]
    was_released = "manifest.json" in previous["files"].get("entries", {})
    if not was_released or any(map(is_release_notes, others)):
        return draft
    kept = [t for t in draft["metadata"].get("additional_descriptions", ()) if t not in others[:1]]
    return draft | {"metadata": draft["metadata"] | {"additional_descriptions": kept}}


def _path(record_id: object) -> str:
    return f"/records/{quote(str(record_id), safe='')}"


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    return f"md5:{digest.hexdigest()}"


def _refuse_unfit(files: Sequence[Path]) -> None:
    problems, named = Problems(), dict[str, Path]()
    for path in files:
        if named.setdefault(path.name, path) != path:
            message = (
                f"{path} and {named[path.name]} have one name, and a record has no directories."
            )
            problems.add(message)
        if not path.stat().st_size:
            problems.add(f"{path} is empty, which Zenodo refuses.")
    if len(files) > MAX_FILES or sum(path.stat().st_size for path in files) > MAX_BYTES:
        problems.add(f"A record takes {MAX_FILES} files and {MAX_BYTES:,} bytes at most.")
    problems.raise_any()
