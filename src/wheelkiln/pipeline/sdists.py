"""Builds an sdist with wheelkiln's own backend."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheelkiln.config import PYPROJECT, Project, Selection, settings, texts
from wheelkiln.errors import Problems
from wheelkiln.native.sources import matches
from wheelkiln.patterns import expand
from wheelkiln.pipeline.cell import Cell, resolve_cell
from wheelkiln.source import sdist
from wheelkiln.source.contents import package_files, source_files
from wheelkiln.source.metadata import describe
from wheelkiln.source.version import dynamic_version
from wheelkiln.toolchain import libraries


def build_sdist(cell: Cell, folder: Path) -> Path:
    project, is_open = cell.project, _gains_requirements(cell)
    version = dynamic_version(project, cell.env)
    distribution = describe(
        cell.root, project.pyproject, cell.identity, version=version, open_requirements=is_open
    )
    rules = (texts(project.sdist.get(key, ())) for key in ("exclude", "include"))
    names = source_files(cell.root, _needed(project), *rules)
    original = (cell.root / PYPROJECT.source).read_text(encoding="utf-8")
    pinned = sdist.pinned_pyproject(
        original, distribution, _pin(cell, version), open_requirements=is_open
    )
    members: dict[str, Path | bytes] = {name: cell.root / name for name in names}
    members[PYPROJECT.source] = pinned.encode()
    epoch = cell.settings[settings.SOURCE_DATE_EPOCH]
    return sdist.write_sdist(folder, distribution, cell.root, members, epoch=epoch)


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


def _needed(project: Project) -> list[str]:
    """What any variant needs is taken, whatever .gitignore and `exclude` say."""
    problems = Problems()
    generated = {name.text: name.text for name in project.generate}
    patterns = [p for declared in project.targets for p in declared.under_any_build().sources]
    for generator in project.generate.values():
        patterns += (*generator.inputs, *filter(None, [generator.template]))
    patterns += filter(None, [project.version and project.version.file])
    found = [name for p in patterns for name in matches(project.root, p, generated, problems)]
    problems.raise_any()
    packaged = package_files(
        project.root, project.package_paths(), texts(project.exclude), texts(project.include)
    )
    return [
        *filter(None, [project.file]),
        *(name for name in found if name not in generated),
        *(str(path.relative_to(project.root)) for path in packaged.values()),
        *_headers(project),
        *_used_configs(project),
    ]


def _headers(project: Project) -> Iterator[str]:
    folders = {
        d.text for declared in project.targets for d in declared.under_any_build().include_dirs
    }
    for folder in sorted(folders - {"."}):
        if not folder.startswith("/"):
            for suffix in ("h", "hh", "hpp", "hxx", "cuh"):
                yield from (
                    f"{folder}/{name}" for name in expand(project.root / folder, f"**/*.{suffix}")
                )


def _used_configs(project: Project) -> Iterator[str]:
    for variant in () if project.pinned else project.variants:
        for name in resolve_cell(project, Selection(variant)).settings.configs:
            yield from (
                file for file in project.catalogue.files(name) if file.startswith("configs/")
            )
