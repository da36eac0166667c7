"""The requirements that a build adds to those of pyproject.toml."""

import re
from collections.abc import Iterable

from wheelkiln import console
from wheelkiln.config.pyproject import location_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.compilation import distribution_of
from wheelkiln.toolchain.libraries.cuda import beside_torch
from wheelkiln.wheel.metadata import Distribution

_TORCH = re.compile(r"\s*torch(vision|audio)?(?![\w.-])", re.IGNORECASE)


def described(cell: Cell, linked: tuple[str, ...]) -> Distribution:
    """`linked` are the requirements of the libraries that the binaries need."""
    return distribution_of(cell, _resolvable(cell, linked))


def warn_if_static(cell: Cell, linked: tuple[str, ...]) -> None:
    """A tool may take static dependencies from pyproject.toml, and never look at the wheel."""
    table = cell.project.pyproject.get("project")
    added = (*cell.identity.dependencies, *_resolvable(cell, linked))
    if not added or not table or "dependencies" in table.get("dynamic", ()):
        return
    if "sdist" in cell.project.pyproject.get("tool", {}).get("wheelkiln", {}):
        return  # Its pyproject.toml was written with these in mind.
    from packaging.requirements import Requirement

    stated = set(map(Requirement, _stated(cell)))
    if new := [text for text in added if Requirement(text) not in stated]:
        console.warn(
            f"{location_of(cell.root, 'project', 'dependencies')}: dependencies is static, but the "
            f"build adds {' '.join(new)}. Tools such as `uv sync` will miss that.\n"
            '  Add "dependencies" to dynamic under [project], and move any that are listed there\n'
            "  to `defaults: {dependencies: [...]}` in wheelkiln.yaml."
        )


def _resolvable(cell: Cell, linked: tuple[str, ...]) -> tuple[str, ...]:
    has_torch = any(map(_TORCH.match, (*_stated(cell), *cell.identity.dependencies, *linked)))
    return tuple(map(beside_torch, linked)) if has_torch else linked


def _stated(cell: Cell) -> Iterable[str]:
    """Wrong types are reported where the table is read."""
    table = cell.project.pyproject.get("project")
    stated = table.get("dependencies") if isinstance(table, dict) else None
    return map(str, stated) if isinstance(stated, list) else ()
