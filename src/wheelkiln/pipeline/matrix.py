"""The cells of a run or a release: each variant, for each Python."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelkiln.config import Project, Selection, settings, texts
from wheelkiln.config.layers import Layer
from wheelkiln.config.matrix import refuse_too_many
from wheelkiln.errors import ConfigError, Problems
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell, resolve_cell
from wheelkiln.planner import conditions

ALL = "all"


def cells_of(project: Project) -> list[Cell]:
    _refuse_too_many(project)
    problems, variants = Problems(), list[Cell]()
    for name in project.variants:
        with problems.gathering():
            variants.append(resolve_cell(project, Selection(name)))
    problems.raise_any()
    cells = for_pythons_named(variants, [ALL])
    refuse_one_name(cells)
    return cells


def for_pythons_named(variants: Sequence[Cell], names: Sequence[str]) -> list[Cell]:
    """A wheel that serves several Pythons is built once, with the oldest of them."""
    by_wheel: dict[tuple[str, str], Cell] = {}
    for variant in variants:
        cells = [cell for name in names for cell in _on_pythons(variant, name)] or [variant]
        for cell in sorted(cells, key=lambda cell: (Version(cell.python.rstrip("t")), cell.python)):
            by_wheel.setdefault((cell.selection.name, _abi(cell)), cell)
    return list(by_wheel.values())


def _on_pythons(variant: Cell, name: str) -> list[Cell]:
    if name.lower() != ALL:
        return [variant.on_python_named(name)]
    _refuse_too_many(variant.project)
    return [variant.on_python(python) for python in texts(variant.project.pythons)] or [variant]


def _refuse_too_many(project: Project) -> None:
    last = [*project.variants.values()][-1]
    refuse_too_many(len(project.variants), len(set(texts(project.pythons))), last.location)


def narrowed(cells: Sequence[Cell], variant: str | None, python: str | None) -> list[Cell]:
    project = cells[0].project
    names = project.variants_named(variant) if variant else project.variants
    kept = [c for c in cells if c.selection.variant in names and python in (None, c.python)]
    if not kept:
        message = f"The release has no such wheel for Python {python}."
        raise ConfigError(message, "`wheelkiln matrix` lists them.")
    return kept


def has_extensions(cell: Cell) -> bool:
    is_on = cell.settings[settings.CUDA_ENABLE] != "off"
    targets = conditions.as_built(cell.project, cell.settings, has_cuda=is_on, has_rocm=True)
    return backend_of(cell).has_extensions(targets)


def _abi(cell: Cell) -> str:
    if not has_extensions(cell):
        return "none"
    return f"abi3 of {abi3}" if (abi3 := cell.settings[settings.ABI3]) else cell.python


def refuse_one_name(cells: Sequence[Cell]) -> None:
    problems, first = Problems(), dict[object, Cell]()
    for cell in cells:
        name = canonicalize_name(cell.project.name + cell.identity.name_suffix)
        tag = _abi(cell), cell.platform.tag(cell.settings[settings.MANYLINUX])
        other = first.setdefault((name, cell.identity.labelled(Version("0")), tag), cell)
        if other is not cell:
            _report_one_name(other, cell, problems)
    problems.raise_any()


def _report_one_name(first: Cell, second: Cell, problems: Problems) -> None:
    variants = second.project.variants
    one, two = (variants.get(c.selection.variant or "", Layer()) for c in (first, second))
    message = f"{first.selection.name} and {second.selection.name} would get one file name."
    if two.group and one.group == two.group:
        at = second.settings.location(settings.LOCAL_VERSION, settings.NAME_SUFFIX)
        hint = "Put a placeholder for each setting of the matrix into local_version or name_suffix,"
        problems.add(message, f'{hint} as in "cu{{cuda}}torch{{torch}}".', at=at or two.location)
    else:
        where = f"{first.selection.name} is at {one.location}." if one.location else ""
        hint = "Give one of these variants a name_suffix, such as -cu13."
        problems.add(message, where, hint, at=two.location)
