"""Writes sdists, and the pyproject.toml that ties one to a single distribution."""

import tarfile
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from gzip import GzipFile
from pathlib import Path
from typing import Any

import tomlkit
from packaging.requirements import Requirement

from wheelkiln.files import remove_abandoned, replacing
from wheelkiln.patterns import normal
from wheelkiln.source.ownership import SDIST_ONLY
from wheelkiln.wheel.members import Marked, Members, Source, check_names, opened
from wheelkiln.wheel.metadata import Distribution, following_rename

_Table = MutableMapping[str, Any]


def write_sdist(
    directory: Path, distribution: Distribution, root: Path, members: Members, *, epoch: int
) -> Path:
    """Adds PKG-INFO, in place of any older one, and the files that the metadata names."""
    inputs = {name: root / name for name in distribution.inputs}
    complete: Members = {**inputs, **members, "PKG-INFO": distribution.metadata.encode()}
    check_names(complete)
    path = directory / f"{distribution.stem}.tar.gz"
    _write(path, {f"{distribution.stem}/{name}": complete[name] for name in complete}, epoch)
    return path


def rewrite_sdist(original: Path, work: Path, directory: Path, *, epoch: int) -> Path:
    """Another backend's sdist without its times and owners, so that it can be made again."""
    with tarfile.open(original) as tar:
        tar.extractall(work, filter="data")
        modes = {normal(member.name): member.mode for member in tar if member.isfile()}
    paths = {path.relative_to(work).as_posix(): path for path in work.rglob("*") if path.is_file()}
    files = {name: Marked(p, modes[name]) if name in modes else p for name, p in paths.items()}
    _write(directory / original.name, files, epoch)
    return directory / original.name


def remove_from_sdist(path: Path, names: Collection[str]) -> None:
    """Gives the bytes of an sdist that never had them. A name ending in a slash is a directory."""
    directories = tuple(name for name in names if name.endswith("/"))
    with tarfile.open(path) as original:
        inner = {m: m.name.partition("/")[2] for m in (original if names else ())}
        kept = [
            m for m, name in inner.items() if not (name in names or name.startswith(directories))
        ]
    if len(kept) < len(inner):
        with _writing(path) as tar, tarfile.open(path) as original:
            for member in kept:
                tar.addfile(member, original.extractfile(member))


def _write(path: Path, members: Members, epoch: int) -> None:
    with _writing(path) as tar:
        for name in sorted(members):
            _add(tar, name, members[name], epoch)


@contextmanager
def _writing(path: Path) -> Iterator[tarfile.TarFile]:
    remove_abandoned(path.parent)
    with (
        replacing(path) as file,
        GzipFile(filename="", mode="wb", fileobj=file, mtime=0) as gzipped,
        tarfile.open(fileobj=gzipped, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as tar,
    ):
        yield tar


def _add(tar: tarfile.TarFile, name: str, source: Source, epoch: int) -> None:
    with opened(source) as content:
        info = tarfile.TarInfo(name)
        info.size, info.mode, info.mtime = content.size, content.mode, epoch
        tar.addfile(info, content.stream)


def pinned_pyproject(
    text: str,
    distribution: Distribution,
    wheelkiln_table: dict[str, Any],
    *,
    open_requirements: bool,
    sdist_only: Sequence[str] = (),
) -> str:
    """`text` with the distribution's identity stated, so that its wheel cannot disagree.

    With `open_requirements` no dependency is left in [project]: `wheelkiln_table` must carry
    `distribution.requirements` to the build that starts from the sdist.
    """
    document = tomlkit.parse(text.removeprefix("\ufeff"))
    project: _Table = document["project"]
    _rename(project, distribution.name)
    project["version"] = distribution.version
    if open_requirements:
        project.pop("dependencies", None)
    elif distribution.requirements or "dependencies" in project:
        project["dependencies"] = list(distribution.requirements)
    _set_dynamic(project, ["dependencies"] if open_requirements else [])
    own = _subtable(_subtable(document, "tool"), "wheelkiln")
    own.pop(SDIST_ONLY, None)
    if sdist_only:
        own[SDIST_ONLY] = list(sdist_only)
    own["sdist"] = wheelkiln_table
    return tomlkit.dumps(document)


def _rename(project: _Table, name: str) -> None:
    for requirements in project.get("optional-dependencies", {}).values():
        for index, text in enumerate(requirements):
            requirement = Requirement(str(text))
            if (renamed := following_rename(requirement, project["name"], name)) != requirement:
                requirements[index] = str(renamed)
    project["name"] = name


def _set_dynamic(project: _Table, fields: list[str]) -> None:
    others = [str(f) for f in project.get("dynamic", []) if f not in ("version", "dependencies")]
    if others or fields:
        project["dynamic"] = others + fields
    else:
        project.pop("dynamic", None)


def _subtable(parent: _Table, key: str) -> _Table:
    if key not in parent:
        inline = isinstance(parent, tomlkit.items.InlineTable)
        parent[key] = tomlkit.inline_table() if inline else tomlkit.table(is_super_table=True)
    table: _Table = parent[key]
    return table
