"""The build backends, each of which builds a cell. Only the project's own is imported."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from wheelkiln.config import OWN_BACKEND, Project, Selection, Target
from wheelkiln.pipeline.cell import Cell, resolve_cell

# By the package that `build-backend` names. Any other gets only `env` and `backend_args`.
_OTHERS = {
    "scikit_build_core": "cmake.CMakeBackend",
    "mesonpy": "meson.MesonBackend",
    "setuptools": "setuptools.SetuptoolsBackend",
}


class Backend(Protocol):
    """`through_build` asks for a frontend that provides the build requirements."""

    def build_wheel(self, directory: Path, *, through_build: bool) -> Path: ...

    def build_sdist(self, directory: Path, *, through_build: bool) -> Path: ...

    def sdist_cell(self) -> Cell:
        """The cell whose sdist this wheel is built from."""

    def package_paths(self) -> list[str]: ...

    def has_extensions(self, targets: Sequence[Target]) -> bool: ...

    def has_sources(self, targets: Sequence[Target], suffix: str) -> bool: ...


def backend_of(cell: Cell) -> Backend:
    named = cell.project.backend
    other = _OTHERS.get(named.partition(".")[0], "other.OtherBackend")
    module, name = ("own.OwnBackend" if named == OWN_BACKEND else other).split(".")
    return cast(Backend, getattr(import_module(f"{__name__}.{module}"), name)(cell))


def sdist_selections(project: Project) -> list[Selection]:
    """One for each sdist: the project's own, and each variant with another identity."""
    plain = resolve_cell(project, Selection())
    by_identity = {plain.identity: Selection()}
    for variant in () if project.pinned else project.variants:
        cell = backend_of(plain.selecting(Selection(variant))).sdist_cell()
        by_identity.setdefault(cell.identity, cell.selection)
    return list(by_identity.values())
