"""Editable installs: a tree of links to the sources and the binaries, laid out like the wheel."""

import shutil
import sys
from pathlib import Path

from wheelkiln import console
from wheelkiln.pipeline import compilation, dependencies, editablehook, wheels
from wheelkiln.pipeline.cell import Cell
from wheelkiln.planner.plan import Plan
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_wheel


def build_editable(cell: Cell, directory: Path) -> Path:
    contents, plan = wheels.contents_of(cell), compilation.plan(cell)
    distribution = dependencies.described(cell, plan.requirements)
    tags = wheels.tags_of(cell, plan, wheels.members_of(cell, plan, contents))
    dependencies.warn_if_static(cell, plan.requirements)
    with compilation.compiled(cell, plan) as plan:
        _link_tree(cell, plan)
    module = f"_{distribution.stem.partition('-')[0]}_editable"
    neighbours = sorted({path.partition("/")[0] for path in plan.rpaths})
    start = f"\ninstall({str(_tree(cell))!a}, {_packages(cell)!a}, {neighbours!a})\n"
    members = {
        f"{module}.py": Path(editablehook.__file__).read_bytes() + start.encode(),
        f"{module}.pth": f"{_tree(cell)}\nimport {module}\n".encode(errors="surrogateescape"),
    }
    wheel = Wheel.of(distribution, cell.root, tags, members)
    return write_wheel(wheel, directory, epoch=0)


def refresh(cell: Cell, plan: Plan) -> None:
    """After a compile: an editable install gets new binaries and files, and loses removed ones."""
    if _tree(cell).exists():
        _link_tree(cell, plan)
    _tell_of_another_install(_tree(cell))


def _tell_of_another_install(tree: Path) -> None:
    for other in map(Path, sys.path):
        if other != tree and (other.name, other.parent.parent) == (tree.name, tree.parent.parent):
            console.note(
                f"The editable install uses {other.parent}, and not this build. To refresh it,"
                " compile with the variant and configs that you gave pip."
            )


def _tree(cell: Cell) -> Path:
    return cell.root / cell.build_directory / "editable"


def _packages(cell: Cell) -> list[tuple[str, str]]:
    return [(str(cell.root / path), place) for path, place in cell.project.package_places().items()]


def _link_tree(cell: Cell, plan: Plan) -> None:
    shutil.rmtree(tree := _tree(cell), ignore_errors=True)
    tree.mkdir()
    for name, built in wheels.built_members(cell, plan).items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).symlink_to(built)
    for _, place in _packages(cell):
        (tree / place).parent.mkdir(parents=True, exist_ok=True)
    for source, place in _packages(cell):
        editablehook.mirror(source, str(tree / place))
