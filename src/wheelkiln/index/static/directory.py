"""Extends an index. Files come before the pages that link them, and each comes whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.errors import ConfigError, Problem, WheelkilnError
from wheelkiln.files import copy, locked, remove_abandoned, replacing, sha256_of, write_if_changed
from wheelkiln.index.static import catalog, frontpage, pages
from wheelkiln.index.static.catalog import Catalog, Entry

ADDED, KNOWN, TO_ADD = "added", "already there", "to add"
_UNFINISHED = ".unfinished"


class Offer(NamedTuple):
    path: Path
    entry: Entry
    metadata: bytes


def extend(directory: Path, offers: Sequence[Offer], url: str, *, dry_run: bool) -> dict[Path, str]:
    with nullcontext() if dry_run else locked(directory):
        before = catalog.read(directory)
        new = _new(offers, before.entries)
        after = Catalog([*before.entries, *(offer.entry for offer in new)], url or before.url)
        _refuse_taken_directories(directory, before.entries, after.entries)
        if not dry_run:
            _write(directory, offers, after)
    states = dict.fromkeys((offer.path for offer in offers), KNOWN)
    return states | {offer.path: TO_ADD if dry_run else ADDED for offer in new}


def _new(offers: Sequence[Offer], entries: Iterable[Entry]) -> list[Offer]:
    known, new, problems = {_key(entry): entry for entry in entries}, [], []
    for offer in offers:
        if (listed := known.setdefault(_key(offer.entry), offer.entry)) is offer.entry:
            new.append(offer)
        elif listed.sha256 != offer.entry.sha256:
            message = f"{offer.path}: the index has other bytes under the name {listed.file}."
            way_out = "Installers remember a file's hash: release a new version."
            problems.append(Problem(message, None, (way_out,)))
        elif listed.base_url != offer.entry.base_url:
            where = listed.base_url or "the index's own directory"
            console.warn(f"{listed.file} is listed already, and its link stays at {where}.")
    if problems:
        raise WheelkilnError.of(problems)
    return new


def _key(entry: Entry) -> tuple[str, ...]:
    """Demo-1.0 and demo-1.0 are one name to an installer."""
    tags = entry.file.lower().split("-")[2:] if entry.file.endswith(".whl") else []
    return (entry.project, entry.version, *tags)


def _refuse_taken_directories(
    directory: Path, before: Sequence[Entry], after: Sequence[Entry]
) -> None:
    if both := {entry.project for entry in after} & {entry.label for entry in after}:
        message = (
            f"{min(both)} is both a project and a local version, and each needs that directory."
        )
        raise ConfigError(message, "Keep the two in separate indexes, or change the local version.")
    for name in sorted(_directories(after) - _directories(before)):
        for page in filter(
            Path.exists, (directory / name / f"index.{end}" for end in ("html", "json"))
        ):
            message = f"{page} is not from this index, and would be overwritten."
            hint = (
                f"Choose another directory. If the index's {catalog.FILE} is missing, restore that."
            )
            raise ConfigError(message, hint)


def _directories(entries: Sequence[Entry]) -> set[str]:
    return {name for entry in entries for name in ("", entry.project, entry.label)}


def _write(directory: Path, offers: Sequence[Offer], after: Catalog) -> None:
    listed = set(after.entries)
    for offer in (offer for offer in offers if offer.entry in listed):
        _place(directory / offer.entry.project, offer)
    # After a run that was killed, any page may lag behind the catalog.
    is_behind = (directory / _UNFINISHED).exists()
    (directory / _UNFINISHED).touch()
    remove_abandoned(directory)
    catalog.write(directory, after)
    touched = after.entries if is_behind else [offer.entry for offer in offers]
    for name, texts in _pages(after, touched):
        remove_abandoned(directory / name)
        for file, text in texts.items():
            write_if_changed(directory / name / file, text)
    (directory / _UNFINISHED).unlink()


def _place(own_directory: Path, offer: Offer) -> None:
    entry, target = offer.entry, offer.path
    if not entry.base_url:
        target = own_directory / entry.file
        if not (target.exists() and sha256_of(target) == entry.sha256):
            copy(offer.path, target)
    beside = target.with_name(f"{target.name}.metadata")
    if entry.metadata_sha256 and not (beside.exists() and beside.read_bytes() == offer.metadata):
        with replacing(beside) as stream:
            stream.write(offer.metadata)


def _pages(after: Catalog, touched: Sequence[Entry]) -> Iterator[tuple[str, Mapping[str, str]]]:
    """By directory. The whole index has the label ""."""
    indexes: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in sorted(after.entries):
        for label in {"", entry.label}:
            indexes[label][entry.project].append(entry)
    for label, project in {(label, e.project) for e in touched for label in ("", e.label)}:
        to_files = f"../../{project}/" if label else ""
        yield (
            f"{label or '.'}/{project}",
            pages.of_project(project, indexes[label][project], to_files),
        )
    for label in {entry.label for entry in touched} - {""}:
        yield label, pages.of_root(sorted(indexes[label]), label)
    front = frontpage.render(indexes[""], after.url)
    yield ".", pages.of_root(sorted(indexes[""]), "") | {"index.html": front}
