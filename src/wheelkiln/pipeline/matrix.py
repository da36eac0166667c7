"""The cells that a release consists of: each variant, for each Python."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name

from wheelkiln.config import Project, Selection, settings, texts
from wheelkiln.errors import ConfigError, Problems, suggestion
from wheelkiln.native import conditions
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell, resolve_cell


def cells_of(project: Project) -> list[Cell]:
    """A wheel that serves several Pythons is built once, with the oldest of them."""
    variants = [resolve_cell(project, Selection(variant)) for variant in project.variants]
    pythons = sorted(set(texts(project.pythons))) or [variants[0].python]
    by_wheel: dict[tuple[str, str], Cell] = {}
    for cell in (variant.on_python(python) for variant in variants for python in pythons):
        by_wheel.setdefault((cell.selection.name, _abi(cell)), cell)
    cells = list(by_wheel.values())
    _refuse_one_name(cells)
    return cells


def narrowed(cells: Sequence[Cell], variant: str | None, python: str | None) -> list[Cell]:
    names = [cell.selection.name for cell in cells]
    if variant and variant not in names:
        hint = suggestion(variant, names, list_all=True)
        raise ConfigError(f"there is no variant {variant}.", hint)
    kept = [c for c in cells if variant in (None, c.selection.name) and python in (None, c.python)]
    if not kept:
        message = f"The release has no such wheel for Python {python}."
        raise ConfigError(message, "`wheelkiln matrix` lists them.")
    return kept


def has_extensions(cell: Cell) -> bool:
    is_on = cell.settings[settings.CUDA_ENABLE] != "off"
    targets = conditions.as_built(cell.project, cell.settings, has_cuda=is_on)
    return backend_of(cell).has_extensions(targets)


def _abi(cell: Cell) -> str:
    if not has_extensions(cell):
        return "none"
    return f"abi3 of {abi3}" if (abi3 := cell.settings[settings.ABI3]) else cell.python


def _refuse_one_name(cells: Sequence[Cell]) -> None:
    problems, first = Problems(), dict[object, Cell]()
    for cell in cells:
        name = canonicalize_name(cell.project.name + cell.identity.name_suffix)
        tag = _abi(cell), cell.platform.tag(cell.settings[settings.MANYLINUX])
        other = first.setdefault((name, cell.identity.local_version.lower(), tag), cell)
        if other is not cell:
            message = f"{other.selection.name} and {cell.selection.name} would get one file name."
            problems.add(message, "Give one of these variants a name_suffix, such as -cu13.")
    problems.raise_any()
