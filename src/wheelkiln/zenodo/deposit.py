"""This module deposits one version of a project on Zenodo.

It keeps no state. What is done already is read from the server, so each step can be repeated.
"""

import hashlib
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from wheelkiln import console, sizes
from wheelkiln.errors import ConfigError, Problems, WheelkilnError, listing
from wheelkiln.zenodo import ownership
from wheelkiln.zenodo.answers import FILE_LIST, RECORD
from wheelkiln.zenodo.client import Client, NotFound
from wheelkiln.zenodo.merging import is_release_notes, merge_into_draft
from wheelkiln.zenodo.ownership import is_github_archive
from wheelkiln.zenodo.record import ProjectRecord
from wheelkiln.zenodo.value import Json

# Zenodo's limits for one record.
_MAX_FILES = 100
_MAX_BYTES = 50 * 10**9
# What may come before the version in a tag, as in v1.0, demo-1.0 or release/v1.0.
_TAG_PREFIX = r"(.*[A-Za-z][-_/])?[vV]?"
# Zenodo's words for a record that has been submitted to a community before.
_ALREADY_SUBMITTED = "already an open inclusion request"


class Outcome(NamedTuple):
    """The state of a version's record on Zenodo. The field names are keys of `--json`."""

    record: str  # its id
    doi: str
    url: str
    published: bool
    from_github: bool = False  # Zenodo's GitHub integration made it, and it lacks our files.

    def __str__(self) -> str:
        if self.from_github:
            state = "Zenodo's GitHub integration has archived this version's source"
        elif self.published:
            state = "Published on Zenodo"
        else:
            state = "A draft waits on Zenodo"
        return f"{state}, with the DOI {self.doi}: {self.url}"


class Deposit:
    """A deposit takes the files and metadata of one version to a draft, and publishes that."""

    def __init__(
        self,
        client: Client,
        project_record: ProjectRecord,
        files: Sequence[Path],
        names: Collection[str],
    ) -> None:
        """Set up a deposit. `names` are those that the project has or had, beside its files'."""
        _require_depositable(files)
        self._client = client
        self._project_record = project_record
        self._title = project_record.metadata["title"]
        self._version = project_record.metadata["version"]
        self._path_by_name = {path.name: path for path in files}
        self._names = {*names, *ownership.list_packages(self._path_by_name)}
        self._checksum_by_name = {
            name: _compute_checksum(path) for name, path in self._path_by_name.items()
        }

    def prepare(self, record_id: str | None, *, allow_same_title: bool = False) -> Outcome:
        """Make a complete draft of this version, unless the version is published already.

        `record_id` is the record to add the version to, or None for a first version. A first
        version is refused if the user has published its title before, unless `allow_same_title`.
        """
        if record_id:
            record = self._find_or_create_next_version(record_id)
        else:
            record = self._find_or_create_first_version(allow_same_title)

        if is_github_archive(record):
            archive = self._make_outcome(record)
            console.warn(f"{archive}. Nothing is deposited, as that would give it a second DOI.")
            return archive
        if record["is_published"]:
            self._require_same_files(record)
            return self._make_outcome(record)
        return self._make_outcome(self._complete_draft(record))

    def publish(self, draft: Outcome) -> Outcome:
        """Publish a prepared draft, unless it is published already. This cannot be undone."""
        if draft.published:
            return draft
        publish_path = f"{_record_path(draft.record)}/draft/actions/publish"
        record = self._client.request("POST", publish_path, expect=RECORD)
        self._require_same_files(record)
        return self._make_outcome(record)

    def submit_to_communities(self, published: Outcome, name_by_id: Mapping[str, str]) -> None:
        """Ask each community that lacks the record to include it, then raise if any refused.

        Only a published record can ask several communities.
        """
        record_path = _record_path(published.record)
        record = self._client.request("GET", record_path, expect=RECORD)
        joined_ids = record["parent"].get("communities", {}).get("ids", ())
        refusals = []
        for community_id, name in name_by_id.items():
            if community_id in joined_ids:
                continue
            body = {"communities": [{"id": community_id}]}
            try:
                self._client.request("POST", f"{record_path}/communities", body)
            except WheelkilnError as error:
                if _ALREADY_SUBMITTED not in str(error):
                    one_line = " ".join(str(error).split())
                    refusals.append(f"{name}: {one_line}")
                    continue
            console.note(f"Submitted to the community {name}")
        if refusals:
            message = f"{published}, but it was not submitted to every community."
            raise WheelkilnError(message, *refusals, "Fix that, and run the command again.")

    def _find_or_create_next_version(self, record_id: str) -> Json:
        """Return this version of a published record, or else a draft for its next version."""
        try:
            latest_path = f"{_record_path(record_id)}/versions/latest"
            latest = self._client.request("GET", latest_path, expect=RECORD)
        except NotFound:
            hint = "The sandbox has other ids than Zenodo itself, and a draft has no versions."
            message = f"{self._client.site_url} has no published record {record_id}."
            raise ConfigError(message, hint) from None

        versions_path = f"{_record_path(latest['id'])}/versions"
        # The search lags behind, so the latest version is taken from the record itself.
        versions = [latest, *self._client.search(versions_path)]
        self._require_own_record(record_id, versions)
        versions.sort(key=is_github_archive)  # A deposit is preferred to GitHub's archive.
        for version in versions:
            if self._is_this_version(version):
                return version

        # This gives the open draft, if there is one.
        draft = self._client.request("POST", versions_path, expect=RECORD)
        draft_version = draft["metadata"].get("version")
        if draft_version and not self._is_this_version(draft):
            draft_url = self._make_outcome(draft).url
            message = f"{draft_url} is an unfinished draft of version {draft_version}."
            raise WheelkilnError(message, "Publish or discard it there first.")

        descriptions = self._project_record.metadata.get("additional_descriptions", ())
        if any(is_release_notes(description) for description in descriptions):
            return _without_unheaded_release_notes(draft, latest)
        return draft

    def _require_own_record(self, record_id: str, versions: Sequence[Json]) -> None:
        """Raise ConfigError if a record is another project's. The latest version comes first."""
        name = ownership.find_other_project(versions, self._names, self._title)
        if name is None:
            return
        title = versions[0]["metadata"].get("title", "")
        command = f"wheelkiln zenodo deposit --formerly {shlex.quote(name)}"
        raise ConfigError(
            f"The record {record_id}, {title!r}, is that of another project.",
            "Correct the id, or write new for this project's first record.",
            f"If this project went by that name: {command}",
        )

    def _find_or_create_first_version(self, allow_same_title: bool) -> Json:
        """Return the user's record with this title and version, or else create a draft of it.

        Creating a record twice would give two, so the user's own are searched first. If another
        version is published under this title, only `allow_same_title` permits a separate record.
        """
        same_title = self._search_own_records_by_title()
        if allow_same_title:
            same_title = [record for record in same_title if not is_github_archive(record)]

        same_version = [record for record in same_title if self._is_this_version(record)]
        # A published deposit is preferred to a draft, and a draft to GitHub's archive.
        same_version.sort(
            key=lambda record: (is_github_archive(record), not record["is_published"])
        )
        for search_hit in same_version:
            # A search can still show a draft that has been published or discarded.
            record = self._fetch_record_or_draft(search_hit["id"])
            if record:
                return record

        published_ids = [record["id"] for record in same_title if record["is_published"]]
        if published_ids and not allow_same_title:
            record_id = published_ids[0]
            raise ConfigError(
                f"Your record {record_id} has this title already.",
                f"To add a version to it, set release: {{zenodo_record: {record_id}}}",
                "For a separate record: wheelkiln zenodo deposit --record new",
            )
        body = merge_into_draft({}, self._project_record)
        return self._client.request("POST", "/records", body, expect=RECORD)

    def _search_own_records_by_title(self) -> list[Json]:
        """Return the user's records and drafts that have this title, whitespace aside."""
        records = []
        for record in self._client.search("/user/records"):
            title = record["metadata"].get("title", "")
            if title.split() == self._title.split():
                records.append(record)
        return records

    def _fetch_record_or_draft(self, record_id: str) -> Json | None:
        """Return the published record with this id, or else its draft, or else None."""
        record_path = _record_path(record_id)
        for path in (record_path, f"{record_path}/draft"):
            try:
                return self._client.request("GET", path, expect=RECORD)
            except NotFound:
                continue
        return None

    def _is_this_version(self, record: Json) -> bool:
        """Return whether a record has the version that is being deposited.

        Zenodo's GitHub integration stores the tag as the version, as in v1.0 or demo-1.0.
        """
        prefix = _TAG_PREFIX if is_github_archive(record) else "v?"
        version = record["metadata"].get("version", "")
        return bool(re.fullmatch(prefix + re.escape(self._version), version))

    def _complete_draft(self, draft: Json) -> Json:
        """Give a draft its metadata, a reserved DOI and its files, and return the updated draft.

        Raise an error, and change nothing, if it holds a file that is not part of this deposit.
        """
        draft_path = f"{_record_path(draft['id'])}/draft"
        files_path = f"{draft_path}/files"
        entries = self._client.request("GET", files_path, expect=FILE_LIST)["entries"]
        entry_by_name = {entry["key"]: entry for entry in entries}
        foreign_names = sorted(entry_by_name.keys() - self._path_by_name.keys())
        if foreign_names:
            draft_url = self._make_outcome(draft).url
            message = f"The draft {draft_url} also holds {listing(foreign_names)}."
            raise WheelkilnError(message, "Remove that there, or name it among the files.")

        body = merge_into_draft(draft, self._project_record)
        updated_draft = self._client.request("PUT", draft_path, body, expect=RECORD)
        if "doi" not in updated_draft.get("pids", {}):
            updated_draft = self._client.request("POST", f"{draft_path}/pids/doi", expect=RECORD)
        for name in self._path_by_name:
            self._upload_file(files_path, name, entry_by_name.get(name))
        return updated_draft

    def _upload_file(self, files_path: str, name: str, existing_entry: Json | None) -> None:
        """Upload one file to a draft and compare its checksum, unless it is there already.

        `files_path` is the API path of the draft's files. `existing_entry` is what the draft
        lists under this name, if anything.
        """
        file_path = f"{files_path}/{quote(name, safe='')}"
        checksum = self._checksum_by_name[name]
        if existing_entry:
            is_complete = existing_entry["status"] == "completed"
            if is_complete and existing_entry.get("checksum") == checksum:
                return
            # Writing to a committed file would delete it, with a status of 200.
            self._client.request("DELETE", file_path)

        local_path = self._path_by_name[name]
        console.note(f"Depositing {name} ({sizes.rounded(local_path.stat().st_size)})")
        self._client.request("POST", files_path, [{"key": name}])
        self._client.request("PUT", f"{file_path}/content", local_path)
        committed_entry = self._client.request("POST", f"{file_path}/commit")
        if committed_entry.get("checksum") != checksum:
            message = f"{name} arrived damaged: its md5 differs."
            raise WheelkilnError(message, "Run the command again.")

    def _require_same_files(self, published_record: Json) -> None:
        """Raise an error unless a published record holds exactly the files of this deposit."""
        entries = published_record["files"].get("entries", {})
        published_files = {(name, entry.get("checksum")) for name, entry in entries.items()}
        on_one_side_only = published_files.symmetric_difference(self._checksum_by_name.items())
        differing_names = sorted({name for name, _checksum in on_one_side_only})
        if differing_names:
            record_url = self._make_outcome(published_record).url
            raise WheelkilnError(
                f"Version {self._version} is published at {record_url},"
                f" and differs in {listing(differing_names)}.",
                "A publication cannot be changed: release a new version.",
            )

    def _make_outcome(self, record: Json) -> Outcome:
        """Return the id, DOI, web page and state of a record or a draft."""
        section = "records" if record["is_published"] else "uploads"
        doi = record.get("pids", {}).get("doi", {})
        return Outcome(
            record=str(record["id"]),
            doi=doi.get("identifier", ""),
            url=f"{self._client.site_url}/{section}/{record['id']}",
            published=record["is_published"],
            from_github=is_github_archive(record),
        )


def _without_unheaded_release_notes(draft: Json, previous_version: Json) -> Json:
    """Return a draft without the release notes that it inherited, if those have no heading.

    Records from an earlier wheelkiln have their release notes as the first description of the
    type "other", with no heading. The manifest among its files shows that a record is a release.
    """
    was_released = "manifest.json" in previous_version["files"].get("entries", {})
    previous_descriptions = previous_version["metadata"].get("additional_descriptions", ())
    candidates = [entry for entry in previous_descriptions if entry["type"]["id"] == "other"]
    if not was_released or any(is_release_notes(entry) for entry in candidates):
        return draft

    unheaded_notes = candidates[0] if candidates else None
    metadata = dict(draft["metadata"])
    inherited = metadata.get("additional_descriptions", ())
    metadata["additional_descriptions"] = [entry for entry in inherited if entry != unheaded_notes]
    return draft | {"metadata": metadata}


def _record_path(record_id: object) -> str:
    """Return the API path of a record, such as /records/1234."""
    return f"/records/{quote(str(record_id), safe='')}"


def _compute_checksum(path: Path) -> str:
    """Return a file's checksum as Zenodo spells it: md5:HEX."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    return f"md5:{digest.hexdigest()}"


def _require_depositable(files: Sequence[Path]) -> None:
    """Raise ConfigError if files share a name, are empty, or exceed the limits of a record."""
    problems = Problems()
    first_path_by_name: dict[str, Path] = {}
    total_bytes = 0
    for path in files:
        first_path = first_path_by_name.setdefault(path.name, path)
        if first_path != path:
            problems.add(f"{path} and {first_path} have one name, and a record has no directories.")
        size = path.stat().st_size
        if size == 0:
            problems.add(f"{path} is empty, which Zenodo refuses.")
        total_bytes += size
    if len(files) > _MAX_FILES or total_bytes > _MAX_BYTES:
        problems.add(f"A record takes {_MAX_FILES} files and {_MAX_BYTES:,} bytes at most.")
    problems.raise_any()
