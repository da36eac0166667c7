"""The files that a command is about, each with the cell that it came from, if there is one."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelkiln import sizes
from wheelkiln.audit.limits import Limit
from wheelkiln.config import Project, Selection, Settings, load_project, settings
from wheelkiln.config.environment import environment_assignments
from wheelkiln.config.sections import NO_REPOSITORY
from wheelkiln.config.selection import CUSTOM
from wheelkiln.errors import ConfigError, Problems, listing
from wheelkiln.pipeline.cell import Cell, load_buildable, load_cell, resolve_cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.wheel.names import name_and_version

WHEELS, WHEELS_AND_SDISTS = (".whl",), (".whl", ".tar.gz")


class Artifact(NamedTuple):
    path: Path
    cell: Cell | None = None
    given_limit: Limit | None = None

    @property
    def is_wheel(self) -> bool:
        return self.path.name.endswith(".whl")

    @property
    def provided_libs(self) -> Sequence[str]:
        return self.cell.settings[settings.PROVIDED_LIBS] if self.cell else ()

    @property
    def limit(self) -> Limit:
        if self.given_limit:
            return self.given_limit
        if self.cell:
            return limit_of(self.cell)
        problems = Problems()
        sizing = {name: value for name, value in os.environ.items() if name.startswith("TFCI_")}
        assignments = list(environment_assignments(sizing, problems))
        problems.raise_any()
        return Limit.of(Settings(assignments))


def limit_of(cell: Cell) -> Limit:
    """A repository's limit does not stop a wheel that can go to the static index instead."""
    limit, release = Limit.of(cell.settings), cell.project.release
    if limit.lifted_at or "static_index" not in release:
        return limit
    has_repository = "repository" not in release or release["repository"].text != NO_REPOSITORY
    is_grant = (
        has_repository and sizes.PYPI_DEFAULT_LIMIT <= limit.bytes <= sizes.PYPI_HIGHEST_LIMIT
    )
    if limit.location and not is_grant:
        return limit
    return limit._replace(lifted_at=release["static_index"].location)


def artifacts(
    root: Path,
    paths: Sequence[Path],
    selections: Sequence[Selection],
    endings: tuple[str, ...] = WHEELS,
) -> list[Artifact]:
    """Without paths, the selection's newest wheel. Of several, each one's for each Python."""
    files = files_in(paths, endings)
    if len(selections) > 1:
        project = load_buildable(root)
        cells = [resolve_cell(project, selection) for selection in selections]
        return _among(cells, files) if paths else _newest_of_each(cells)
    if not paths or any(selections[0]):
        cell = load_cell(root, selections[0])
        return [Artifact(path, cell) for path in files or _present_wheels(cell)[-1:]]
    if not any((root / f"wheelkiln{end}").exists() for end in (".yaml", ".yml")):
        return [Artifact(path) for path in files]
    project = load_project(root)
    return [Artifact(path, cell_of(project, path)) for path in files]


def _among(cells: Sequence[Cell], files: Sequence[Path]) -> list[Artifact]:
    problems, found = Problems(), list[Artifact]()
    for path in files:
        record, owners = BuildRecord.read(path), [cell for cell in cells if is_from(cell, path)]
        recorded = [cell for cell in owners if record and record.selection == cell.selection.name]
        if owners:
            found.append(Artifact(path, (recorded or owners)[0]))
        else:
            names = listing(cell.selection.name for cell in cells)
            problems.add(f"{path} is from none of {names}.", "Leave out the file, or --variant.")
    problems.raise_any()
    return found


def _newest_of_each(cells: Sequence[Cell]) -> list[Artifact]:
    problems, found = Problems(), list[Artifact]()
    for cell in cells:
        with problems.gathering():
            by_abi = {path.name.split("-")[-2]: path for path in _present_wheels(cell)}
            found += (Artifact(by_abi[abi], cell) for abi in sorted(by_abi))
    problems.raise_any()
    return found


def files_in(paths: Sequence[Path], endings: tuple[str, ...]) -> list[Path]:
    problems, files = Problems(), list[Path]()
    kinds = " or ".join(endings)
    for path in paths:
        if path.is_dir():
            found = sorted(p for p in path.rglob("*") if p.name.endswith(endings) and p.is_file())
            files += found
            if not found:
                problems.add(f"There is no {kinds} file in {path}.", "Build one first.")
        elif not path.is_file():
            problems.add(f"{path}: there is no such file or directory.")
        elif not path.name.endswith(endings):
            problems.add(f"{path} is not a {kinds} file.")
        else:
            files.append(path)
    problems.raise_any()
    return list({path.resolve(): path for path in files}.values())


def _present_wheels(cell: Cell) -> list[Path]:
    """Oldest first. A wheel of another name or version is from an older build, and is left out."""
    wheels = [
        path for path in cell.output_directory.glob("*.whl") if is_from(cell, path, current=True)
    ]
    if not wheels:
        built = [
            name for name in cell.project.variants if any(cell.root.glob(f"dist/{name}/*.whl"))
        ]
        others = " or ".join(f"--variant {name}" for name in built if name != cell.selection.name)
        raise ConfigError(
            f"There is no wheel of the present name and version in {cell.output_directory}.",
            f"Build it: {cell.wheel_command}",
            others and f"For a wheel that is built, add {others}.",
        )
    return sorted(wheels, key=lambda path: path.stat().st_mtime_ns)


def cell_of(project: Project, path: Path) -> Cell | None:
    jobs = (resolve_cell(project, selection) for selection in _likely_selections(project, path))
    return next((cell for cell in jobs if is_from(cell, path)), None)


def _likely_selections(project: Project, path: Path) -> Iterator[Selection]:
    record = BuildRecord.read(path)
    variant, *configs = (record.selection if record else path.absolute().parent.name).split("+")
    configs = [name for name in configs if name != CUSTOM]
    if set(configs) <= set(project.catalogue.names()) and variant in (*project.variants, "default"):
        yield Selection(variant if variant in project.variants else None, tuple(configs))
    if not project.pinned:
        yield from map(Selection, project.variants)
    yield Selection()


def is_from(cell: Cell, path: Path, *, current: bool = False) -> bool:
    if not (parsed := name_and_version(path.name)):
        return False
    name, version = parsed
    if name != canonicalize_name(cell.project.name + cell.settings[settings.NAME_SUFFIX]):
        return False
    local = cell.settings[settings.LOCAL_VERSION].lstrip("+")
    if local and not f".{version.local}".endswith(f".{Version(f'0+{local}').local}"):
        return False
    try:
        stated = cell.project.pyproject["project"].get("version") if current else None
        return not stated or Version(str(stated)).public == version.public
    except InvalidVersion:
        return False
