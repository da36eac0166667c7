"""Writes sdists, and the pyproject.toml that ties one to a single distribution.

An sdist holds no owners, and no time but `epoch`, in seconds since 1970. So the same files
always give the same bytes.
"""

import tarfile
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from gzip import GzipFile
from pathlib import Path
from typing import Any

import tomlkit
from packaging.requirements import Requirement

from wheelkiln.files import make_output_directory, remove_abandoned, replacing, writing_to
from wheelkiln.patterns import normal
from wheelkiln.source.gitstatus import SDIST_ONLY
from wheelkiln.wheel import authorship
from wheelkiln.wheel.members import Marked, Members, Source, check_names, opened
from wheelkiln.wheel.metadata import Distribution, following_rename

_TomlTable = MutableMapping[str, Any]


def write_sdist(
    directory: Path, distribution: Distribution, root: Path, members: Members, *, epoch: int
) -> Path:
    """Write `members` as NAME-VERSION.tar.gz into `directory`, and return its path.

    PKG-INFO is added, in place of any older one. So are the readme and the licence files that
    it names, from the project in `root`.
    """
    metadata_files = {name: root / name for name in distribution.inputs}
    all_members: Members = {**metadata_files, **members, "PKG-INFO": distribution.metadata.encode()}
    check_names(all_members)
    path = directory / f"{distribution.stem}.tar.gz"
    in_top_directory = {
        f"{distribution.stem}/{name}": source for name, source in all_members.items()
    }
    _write_tar(path, in_top_directory, epoch)
    return path


def rewrite_sdist(
    original: Path, work: Path, directory: Path, added: Members, *, epoch: int
) -> Path:
    """Pack another backend's sdist again without its times and owners, to make it reproducible.

    It is unpacked into the scratch directory `work`. Return the new file, in `directory`.
    `added` are files that it must have too, by their paths in the project.
    """
    with tarfile.open(original) as tar, writing_to(work):
        tar.extractall(work, filter="data")
        # From the archive, since an unpacked file has no executable bit on Windows.
        modes = {normal(member.name): member.mode for member in tar if member.isfile()}

    members: dict[str, Source] = {}
    for file in work.rglob("*"):
        if file.is_file():
            name = file.relative_to(work).as_posix()
            members[name] = Marked(file, modes[name]) if name in modes else file
    top_directory = next(work.iterdir()).name
    for name, source in added.items():
        members.setdefault(f"{top_directory}/{name}", source)
    path = directory / original.name
    _write_tar(path, members, epoch)
    return path


def remove_from_sdist(path: Path, names: Collection[str]) -> None:
    """Take files out of an sdist, which leaves the bytes of one that never had them.

    `names` are relative to the project. One that ends with a slash is a whole directory.
    """
    directories = tuple(name for name in names if name.endswith("/"))
    with tarfile.open(path) as original:
        members = original.getmembers() if names else []  # Listing them unpacks everything.

    kept = []
    for member in members:
        _top_directory, _, name = member.name.partition("/")
        if name not in names and not name.startswith(directories):
            kept.append(member)
    if len(kept) == len(members):
        return
    with _writing_tar(path) as tar, tarfile.open(path) as original:
        for member in kept:
            tar.addfile(member, original.extractfile(member))


def _write_tar(path: Path, members: Members, epoch: int) -> None:
    """Write a .tar.gz of the members, sorted by name, each with `epoch` as its time."""
    with _writing_tar(path) as tar:
        for name in sorted(members):
            with opened(members[name]) as content:
                header = tarfile.TarInfo(name)
                header.size = content.size
                header.mode = content.mode
                header.mtime = epoch
                tar.addfile(header, content.stream)


@contextmanager
def _writing_tar(path: Path) -> Iterator[tarfile.TarFile]:
    """Open a new .tar.gz, which takes the place of `path` once the block ends without an error."""
    make_output_directory(path.parent)
    remove_abandoned(path.parent)
    with (
        replacing(path, may_replace=authorship.may_replace(path)) as file,
        # gzip's header would otherwise hold the temporary file's name, and the current time.
        GzipFile(filename="", mode="wb", fileobj=file, mtime=0) as gzipped,
        tarfile.open(fileobj=gzipped, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as tar,
    ):
        yield tar


def pinned_pyproject(
    text: str,
    distribution: Distribution,
    sdist_table: dict[str, Any],
    *,
    open_requirements: bool,
    sdist_only: Sequence[str] = (),
) -> str:
    """Return a pyproject.toml's `text` with the sdist's name, version and dependencies stated.

    That way a wheel built from the sdist cannot disagree with it. `sdist_table` is stored as
    [tool.wheelkiln.sdist], and `sdist_only` lists the package files that no wheel takes.

    With `open_requirements` the dependencies are dynamic, and none is left in [project]:
    `sdist_table` must carry them to the build that starts from the sdist.
    """
    document = tomlkit.parse(text.removeprefix("\ufeff"))  # a byte order mark
    project: _TomlTable = document["project"]
    _rename_project(project, distribution.name)
    project["version"] = distribution.version
    if open_requirements:
        project.pop("dependencies", None)
    elif distribution.requirements or "dependencies" in project:
        project["dependencies"] = list(distribution.requirements)
    _update_dynamic(project, has_dynamic_dependencies=open_requirements)

    tool_table = _ensure_subtable(document, "tool")
    wheelkiln_table = _ensure_subtable(tool_table, "wheelkiln")
    wheelkiln_table.pop(SDIST_ONLY, None)
    if sdist_only:
        wheelkiln_table[SDIST_ONLY] = list(sdist_only)
    wheelkiln_table["sdist"] = sdist_table
    return tomlkit.dumps(document)


def _rename_project(project: _TomlTable, name: str) -> None:
    """Give [project] a new name, also where one of its extras requires the project itself."""
    for requirements in project.get("optional-dependencies", {}).values():
        for index, text in enumerate(requirements):
            requirement = Requirement(str(text))
            renamed = following_rename(requirement, project["name"], name)
            if renamed != requirement:
                requirements[index] = str(renamed)
    project["name"] = name


def _update_dynamic(project: _TomlTable, *, has_dynamic_dependencies: bool) -> None:
    """Take the version out of `dynamic` in [project], and list the dependencies there or not."""
    dynamic_keys = [
        str(key) for key in project.get("dynamic", []) if key not in ("version", "dependencies")
    ]
    if has_dynamic_dependencies:
        dynamic_keys.append("dependencies")
    if dynamic_keys:
        project["dynamic"] = dynamic_keys
    else:
        project.pop("dynamic", None)


def _ensure_subtable(parent: _TomlTable, key: str) -> _TomlTable:
    """Return the table under `key`, after adding an empty one if there is none."""
    if key not in parent:
        if isinstance(parent, tomlkit.items.InlineTable):  # It can hold only inline tables.
            parent[key] = tomlkit.inline_table()
        else:
            parent[key] = tomlkit.table(is_super_table=True)
    table: _TomlTable = parent[key]
    return table
