"""Builds an sdist with wheelkiln's own backend."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wheelkiln import console
from wheelkiln.config import PYPROJECT, Project, Selection, Target, settings, texts
from wheelkiln.errors import Located, Problems
from wheelkiln.patterns import expand, normal
from wheelkiln.pipeline.cell import Cell, resolve_cell
from wheelkiln.pipeline.wheels import packaged_files, vendored_paths
from wheelkiln.planner.sources import matches
from wheelkiln.planner.validation import check_cmake_source
from wheelkiln.source import sdist
from wheelkiln.source.checkout import report_lfs_pointers
from wheelkiln.source.contents import Contents
from wheelkiln.source.includes import require_included_files
from wheelkiln.source.metadata import describe
from wheelkiln.source.version import dynamic_version
from wheelkiln.toolchain import libraries
from wheelkiln.wheel.members import Members


def build_sdist(cell: Cell, directory: Path) -> Path:
    project, is_open = cell.project, _gains_requirements(cell)
    version = dynamic_version(project, cell.env)
    distribution = describe(
        cell.root, project.pyproject, cell.identity, version=version, open_requirements=is_open
    )
    members, sdist_only = _files(project, distribution.inputs)
    original = (cell.root / PYPROJECT.source).read_text(encoding="utf-8")
    pinned = sdist.pinned_pyproject(
        original,
        distribution,
        _pin(cell, version),
        open_requirements=is_open,
        sdist_only=sdist_only,
    )
    members = {**members, PYPROJECT.source: pinned.encode()}
    epoch = cell.settings[settings.SOURCE_DATE_EPOCH]
    return sdist.write_sdist(directory, distribution, cell.root, members, epoch=epoch)


def _files(project: Project, named: Iterable[str]) -> tuple[Members, list[str]]:
    """The sdist's files, and those in a package that only git's word keeps out of a wheel."""
    root, contents = project.root, Contents(project.root)
    read = (*project.declared_packages(), *texts(_patterns(project)), *_include_dirs(project))
    targets = [declared.under_any_build() for declared in project.targets]
    vendored = [path for target in targets for path in vendored_paths(target)]
    contents.require_checked_out((*read, *vendored))
    packaged = [
        path.relative_to(root).as_posix() for path in packaged_files(project, contents).values()
    ]
    sources = _sources(project)
    exclude, include = (texts(project.sdist.get(key, ())) for key in ("exclude", "include"))
    needed = [*named, *sources, *packaged, *_other_needs(project), *_vendored(root, targets)]
    names = contents.source_files(needed, exclude, (*include, *_ignored_trees(targets, contents)))
    require_included_files(root, sources, _include_dirs(project), set(names))
    contents.name_held_back()
    packages = tuple(f"{path}/" for path in project.package_paths())
    unpackaged = {name for name in names if name.startswith(packages)}.difference(packaged)
    members = contents.with_modes({name: root / name for name in names})
    return members, sorted(filter(contents.is_ignored, unpackaged))


def _pin(cell: Cell, version: str | None) -> dict[str, Any]:
    """What `config.pyproject.unpin` needs to start again from the project as it was."""
    table = cell.project.pyproject["project"]
    selects = cell.project.pinned or cell.identity != cell.selecting(Selection()).identity
    return {
        "name": table["name"],
        "version": version or table["version"],
        "dependencies": table.get("dependencies", []),
        **(cell.selection.config_settings() if selects else {}),
    }


def _gains_requirements(cell: Cell) -> bool:
    used = libraries.used_by(declared.under_any_build() for declared in cell.project.targets)
    is_shared = cell.settings[settings.CUDA_RUNTIME] == "shared"
    return is_shared or any(library.adds_requirement for library in used)


def _patterns(project: Project) -> tuple[Located, ...]:
    patterns = [p for declared in project.targets for p in declared.under_any_build().sources]
    for generator in project.generate.values():
        patterns += (*generator.inputs, *filter(None, [generator.template]))
    return (*patterns, *filter(None, [project.version and project.version.file]))


def _include_dirs(project: Project) -> list[str]:
    targets = (declared.under_any_build() for declared in project.targets)
    directories = (normal(d.text) for target in targets for d in target.include_dirs)
    return [directory for directory in dict.fromkeys(directories) if not directory.startswith("/")]


def _sources(project: Project) -> list[str]:
    """What any variant needs is taken, whatever git and `exclude` say."""
    problems = Problems()
    generated = {name.text: name.text for name in project.generate}
    found = [n for p in _patterns(project) for n in matches(project.root, p, generated, problems)]
    problems.raise_any()
    return [name for name in found if name not in generated]


def _vendored(root: Path, targets: Iterable[Target]) -> list[str]:
    """An absolute path names a file of the machine, as it does in include_dirs."""
    problems, found = Problems(), list[str]()
    for target in targets:
        for pattern in (each for each in target.prebuilt if not each.text.startswith("/")):
            found += matches(root, pattern, {}, problems)
        for part in (part for part in target.cmake if part.source):
            check_cmake_source(target._replace(cmake=(part,)), root, problems)
    report_lfs_pointers(root, found, problems)
    problems.raise_any()
    return [*found, *(f"{directory}/CMakeLists.txt" for directory in _cmake_directories(targets))]


def _cmake_directories(targets: Iterable[Target]) -> list[str]:
    sources = filter(None, (part.source for target in targets for part in target.cmake))
    return [normal(source.text) for source in sources if not source.text.startswith("/")]


def _ignored_trees(targets: Iterable[Target], contents: Contents) -> Iterator[str]:
    """As patterns. A .gitignore with build/ hides zstd's build/cmake, for example."""
    for directory in _cmake_directories(targets):
        if contents.is_ignored(normal(f"{directory}/CMakeLists.txt")):
            console.warn(
                f"Took {directory}, which git leaves out. If CMake reads other such directories,"
                " name them in `sdist: {include: [...]}`."
            )
            yield f"/{glob.escape(directory)}/**"


def _other_needs(project: Project) -> Iterator[str]:
    yield from filter(None, [project.file, PYPROJECT.source])
    yield from _used_configs(project)
    for directory in (directory for directory in _include_dirs(project) if directory != "."):
        for suffix in ("h", "hh", "hpp", "hxx", "cuh"):
            yield from (
                f"{directory}/{n}" for n in expand(project.root / directory, f"**/*.{suffix}")
            )


def _used_configs(project: Project) -> Iterator[str]:
    for variant in () if project.pinned else project.variants:
        for name in resolve_cell(project, Selection(variant)).settings.configs:
            yield from (
                file for file in project.catalogue.files(name) if file.startswith("configs/")
            )
