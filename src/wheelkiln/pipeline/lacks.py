"""What a project's variants and Pythons lack on this machine. Nothing is downloaded to learn it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wheelkiln.config import OWN_BACKEND, Project, Target, settings
from wheelkiln.errors import Located, Location, Problems
from wheelkiln.pipeline import matrix
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.planner import conditions
from wheelkiln.toolchain import choice, libraries, missing
from wheelkiln.toolchain.cuda import cudasearch
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.install import recipes as installed
from wheelkiln.toolchain.install.recipes import Recipe
from wheelkiln.toolchain.install.sdkcache import NotFetched
from wheelkiln.toolchain.libraries.model import Context
from wheelkiln.toolchain.python import pythons
from wheelkiln.toolchain.python.interpreter import has_cross_python
from wheelkiln.toolchain.rocm import rocmsearch


class Lacking(NamedTuple):
    recipes: dict[str, tuple[Recipe, Location | None]]  # by name, with the line that asks
    releases: list[str]  # of frameworks


def cells_for(project: Project, variants: Sequence[str]) -> list[Cell]:
    cells = matrix.cells_of(project)
    return [cell for name in variants for cell in matrix.narrowed(cells, name, None)] or cells


def of(cells: Sequence[Cell]) -> Lacking:
    problems, lacking = Problems(), Lacking({}, [])
    options: list[tuple[Cell, list[Recipe]]] = []
    for cell in cells:
        with problems.gathering():
            if languages := _languages(cell):
                options.append((cell, missing.for_compilers(cell.env, cell.settings, languages)))
        with problems.gathering():
            for recipe, location in _pythons(cell):
                lacking.recipes.setdefault(recipe.name, (recipe, location))
    # What one variant cannot do without often serves another too.
    for cell, recipes in sorted(options, key=lambda option: len(option[1])):
        chosen = next((r for r in recipes if r.name in lacking.recipes), next(iter(recipes), None))
        if chosen:
            for recipe in (*(part for part in chosen.included if not part.is_installed), chosen):
                lacking.recipes.setdefault(recipe.name, (recipe, None))
        with problems.gathering():
            absent = _absent_releases(cell, chosen)
            lacking.releases.extend([name for name in absent if name not in lacking.releases])
    problems.raise_any()
    return lacking


def refuse_without_rocm(cells: Sequence[Cell]) -> None:
    """No recipe installs it."""
    problems = Problems()
    for cell in (cell for cell in cells if cell.settings[settings.ROCM_ENABLE] == "on"):
        with problems.gathering():
            rocmsearch.find(cell.env, cell.settings)
    problems.raise_any()


def fetch_releases(cell: Cell) -> None:
    for dep, context in _frameworks(cell, None):
        libraries.locate(dep, context, ())


def _has_cuda(cell: Cell) -> bool:
    switch = cell.settings[settings.CUDA_ENABLE]
    if switch != "auto" or cell.settings[settings.ROCM_ENABLE] == "on":
        return switch == "on"
    pinned = missing.absent_pinned(cell.settings)
    return bool(pinned.cuda) if pinned else cudasearch.is_available(cell.env, cell.settings)


def _targets(cell: Cell) -> list[Target]:
    return conditions.as_built(cell.project, cell.settings, has_cuda=_has_cuda(cell))


def _languages(cell: Cell) -> set[str]:
    targets = _targets(cell)
    if not targets and cell.project.backend == OWN_BACKEND:
        return set()
    uses_cuda = _has_cuda(cell) and (
        backend_of(cell).has_sources(targets, ".cu")
        or any(target.is_vendored for target in targets)
        or any(library.condition == "cuda" for library in libraries.used_by(targets))
    )
    return {"c", "c++", *(["cuda"] * uses_cuda)}


def _pythons(cell: Cell) -> Iterator[tuple[Recipe, Location | None]]:
    """The one that it is built for, and any others that an abi3 wheel can be verified with."""
    is_named, at = cell.settings[settings.PYTHON_ROOT], cell.python_location
    found = pythons.find(cell.env, cell.python)
    if not found or (cell.platform.is_host and not is_named and not found.has_headers):
        yield installed.python_recipe(cell.python, location=at), at
    if cell.platform.is_host:
        for version, location in cell.project.pythons:
            if not pythons.find(cell.env, version):
                yield installed.python_recipe(version, location=location), location
    elif not (is_named or has_cross_python(cell.python, cell.platform)):
        yield installed.python_recipe(cell.python, is_cross=True, location=at), at


def _absent_releases(cell: Cell, coming: Recipe | None) -> Iterator[str]:
    for dep, context in _frameworks(cell, coming):
        try:
            libraries.locate(dep, context._replace(may_fetch=False), ())
        except NotFetched as absent:
            yield str(absent)


def _frameworks(cell: Cell, coming: Recipe | None) -> Iterator[tuple[Located, Context]]:
    """Those that a build would fetch, and not take from the environment."""
    targets = _targets(cell)
    used = libraries.used_by(targets)
    for library in (each for each in used if each.release and cell.settings[each.release]):
        deps = (dep for target in targets for dep in target.deps)
        dep = next(dep for dep in deps if dep.text.lower() == library.name)
        yield dep, Context(cell.env, cell.settings, _toolkit(cell, coming), cell.project)


def _toolkit(cell: Cell, coming: Recipe | None) -> Toolkit | None:
    if "cuda" not in (languages := _languages(cell)):
        return None
    if not coming:
        cuda = choice.choose(cell.env, cell.settings, languages).cuda
        return cuda.toolkit if cuda else None
    found = (
        () if missing.absent_pinned(cell.settings) else missing.toolkits(cell.env, cell.settings)
    )
    return next(iter(found), missing.promised_toolkit(coming) if coming.cuda else None)
