"""The files that a command is about, each with the cell that it came from, if there is one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from wheelkiln import sizes
from wheelkiln.audit.limits import Limit
from wheelkiln.config import Project, Selection, Settings, load_project, settings
from wheelkiln.config.environment import environment_assignments
from wheelkiln.config.sections import NO_REPOSITORY
from wheelkiln.config.selection import CUSTOM, DEFAULT_VARIANT
from wheelkiln.errors import ConfigError, Problems, listing
from wheelkiln.files import files_below
from wheelkiln.pipeline.cell import Cell, load_buildable, load_cell, resolve_cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.wheel.names import name_and_version
from wheelkiln.wheel.parts import parts_beside, without_parts

# These are the endings of the file names that a command takes.
WHEELS = (".whl",)
WHEELS_AND_SDISTS = (".whl", ".tar.gz")


class Artifact(NamedTuple):
    """A wheel or an sdist."""

    path: Path
    cell: Cell | None = None  # None if it is not from this project
    given_limit: Limit | None = None  # from --limit

    @property
    def is_wheel(self) -> bool:
        return self.path.name.endswith(".whl")

    @property
    def parts(self) -> list[Path]:
        """The files of its parts, if it is a split wheel."""
        return parts_beside(self.path)

    @property
    def provided_libs(self) -> Sequence[str]:
        """The patterns of the libraries that its project expects the user's machine to have."""
        return self.cell.settings[settings.PROVIDED_LIBS] if self.cell else ()

    @property
    def limit(self) -> Limit:
        """Its size limit: from the command line, its cell, the shell, or else PyPI's default."""
        if self.given_limit:
            return self.given_limit
        if self.cell:
            return limit_of(self.cell)
        # Outside a project, only the variables that TensorFlow's CI uses can set a limit.
        variables = {name: value for name, value in os.environ.items() if name.startswith("TFCI_")}
        problems = Problems()
        assignments = list(environment_assignments(variables, problems))
        problems.raise_any()
        return Limit.of(Settings(assignments))


def limit_of(cell: Cell) -> Limit:
    """Return the size limit of a cell's wheel.

    A limit that only stands for the repository's is not enforced if the project has a static index,
    since a larger wheel can go there instead.
    """
    limit = Limit.of(cell.settings)
    release = cell.project.release
    if limit.lifted_at or "static_index" not in release:
        return limit
    has_repository = "repository" not in release or release["repository"].text != NO_REPOSITORY
    could_be_pypis = sizes.PYPI_DEFAULT_LIMIT <= limit.bytes <= sizes.PYPI_HIGHEST_LIMIT
    is_projects_own = limit.location and not (has_repository and could_be_pypis)
    if is_projects_own:
        return limit
    return limit._replace(lifted_at=release["static_index"].location)


def artifacts(
    root: Path,
    paths: Sequence[Path],
    selections: Sequence[Selection],
    endings: tuple[str, ...] = WHEELS,
) -> list[Artifact]:
    """Return the files that a command's paths and selections mean, each with its cell.

    Without paths, one selection means its newest wheel, and several mean the newest of each for
    each Python. A split wheel stands for its parts too.
    """
    files = without_parts(files_in(paths, endings))
    if len(selections) > 1:
        project = load_buildable(root)
        cells = [resolve_cell(project, selection) for selection in selections]
        return _match_to_cells(files, cells) if paths else _newest_for_each_python(cells)
    selection = selections[0]
    if not paths:
        cell = load_cell(root, selection)
        return [Artifact(_current_wheels(cell)[-1], cell)]
    if selection != Selection():
        cell = load_cell(root, selection)
        return [Artifact(path, cell) for path in files]
    if not (root / "wheelkiln.yaml").exists() and not (root / "wheelkiln.yml").exists():
        return [Artifact(path) for path in files]
    project = load_project(root)
    return [Artifact(path, cell_of(project, path)) for path in files]


def files_in(paths: Sequence[Path], endings: tuple[str, ...]) -> list[Path]:
    """Return the named files and those below the named directories, each once.

    Hidden directories below them are not searched. A path that gives no file with one of the
    endings is an error.
    """
    problems = Problems()
    files: list[Path] = []
    kinds = " or ".join(endings)
    for path in paths:
        if path.is_dir():
            below = [file for file in files_below(path) if file.name.endswith(endings)]
            if not below:
                problems.add(f"There is no {kinds} file in {path}.", "Build one first.")
            files += below
        elif not path.is_file():
            problems.add(f"{path}: there is no such file or directory.")
        elif not path.name.endswith(endings):
            problems.add(f"{path} is not a {kinds} file.")
        else:
            files.append(path)
    problems.raise_any()
    by_real_path = {path.resolve(): path for path in files}
    return list(by_real_path.values())


def cell_of(project: Project, path: Path) -> Cell | None:
    """Return the project's cell that most likely made this file, or None if none can have."""
    for selection in _likely_selections(project, path):
        cell = resolve_cell(project, selection)
        if is_from(cell, path):
            return cell
    return None


def is_from(cell: Cell, path: Path) -> bool:
    """Return whether a file's name has the cell's distribution name and local version."""
    parsed = name_and_version(path.name)
    if not parsed:
        return False
    name, version = parsed
    if name != cell.distribution_name:
        return False
    label = cell.identity.local_version.lstrip("+")
    if not label:
        return True
    # A version from git has a label of its own, which comes before the cell's.
    normalized_label = Version(f"0+{label}").local
    return f".{version.local}".endswith(f".{normalized_label}")


def _has_current_version(project: Project, path: Path) -> bool:
    """Return whether a file has the version in pyproject.toml. If that is dynamic, any will do."""
    stated = project.static_version
    if not stated:
        return True
    parsed = name_and_version(path.name)
    assert parsed
    _, version = parsed
    try:
        return Version(stated).public == version.public
    except InvalidVersion:
        return False


def _match_to_cells(files: Sequence[Path], cells: Sequence[Cell]) -> list[Artifact]:
    """Return each file with the cell that made it. A file from none of them is an error."""
    problems = Problems()
    matched = []
    for path in files:
        candidates = [cell for cell in cells if is_from(cell, path)]
        if not candidates:
            names = listing(cell.selection.name for cell in cells)
            problems.add(f"{path} is from none of {names}.", "Leave out the file, or --variant.")
            continue
        # Several variants may give one name, and then only the record tells them apart.
        record = BuildRecord.read(path)
        recorded = [
            cell for cell in candidates if record and record.selection == cell.selection.name
        ]
        matched.append(Artifact(path, (recorded or candidates)[0]))
    problems.raise_any()
    return matched


def _newest_for_each_python(cells: Sequence[Cell]) -> list[Artifact]:
    """Return the newest wheel that each cell's directory has for each ABI."""
    from wheelkiln.pipeline.systems import leave_out_foreign

    problems = Problems()
    newest = []
    is_built = [any(cell.output_directory.glob("*.whl")) for cell in cells]
    for cell in leave_out_foreign(cells, keep=is_built):
        with problems.gathering():
            by_abi = {}
            for path in _current_wheels(cell):
                abi_tag = path.name.split("-")[-2]
                by_abi[abi_tag] = path
            newest += [Artifact(by_abi[abi], cell) for abi in sorted(by_abi)]
    problems.raise_any()
    return newest


def _current_wheels(cell: Cell) -> list[Path]:
    """Return the wheels in a cell's directory, oldest first, or raise an error if there is none.

    A wheel of another name or version is from an older build, and is left out.
    """
    cell.project.require_name()
    wheels = []
    for path in cell.output_directory.glob("*.whl"):
        if is_from(cell, path) and _has_current_version(cell.project, path):
            wheels.append(path)
    if wheels:
        return sorted(wheels, key=lambda path: path.stat().st_mtime_ns)

    hints = [f"Build it: {cell.wheel_command}"]
    other_options = []
    for variant in cell.project.variants:
        if variant != cell.selection.name and any(cell.root.glob(f"dist/{variant}/*.whl")):
            other_options.append(f"--variant {variant}")
    if other_options:
        hints.append(f"For a wheel that is built, add {' or '.join(other_options)}.")
    message = f"There is no wheel of the present name and version in {cell.output_directory}."
    raise ConfigError(message, *hints)


def _likely_selections(project: Project, path: Path) -> list[Selection]:
    """Return the selections that may have made a file, the likeliest first.

    That is the one in its build record, or without one, the one that its directory is named after.
    """
    record = BuildRecord.read(path)
    name = record.selection if record else path.absolute().parent.name
    variant, *configs = name.split("+")
    configs = [config for config in configs if config != CUSTOM]

    selections = []
    if set(configs) <= set(project.catalogue.names()):
        if variant in project.selectable:
            selections.append(Selection(variant, tuple(configs)))
        elif variant == DEFAULT_VARIANT:
            selections.append(Selection(None, tuple(configs)))
    if not project.pinned:
        selections += map(Selection, project.variants)
    selections.append(Selection())
    return selections
