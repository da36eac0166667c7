"""Editable installs: a tree of links to the sources and the binaries, laid out like the wheel."""

import shutil
from pathlib import Path

from wheelkiln.native.plan import Plan
from wheelkiln.pipeline import compilation, wheels
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.compilation import distribution_of
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_wheel

_HOOK = Path(__file__).with_name("editablehook.py")


def build_editable(cell: Cell, folder: Path) -> Path:
    plan = compilation.plan(cell)
    distribution = distribution_of(cell, plan.requirements)
    with compilation.compiled(cell, plan):
        _link_tree(cell, plan)
    module = f"_{distribution.stem.partition('-')[0]}_editable"
    packages = [cell.root / package for package in cell.project.package_paths()]
    homes = {package.stem: str(package.parent) for package in packages}
    neighbours = sorted({path.partition("/")[0] for path in plan.run_paths})
    start = f"\ninstall({str(_tree(cell))!a}, {homes!a}, {neighbours!a})\n"
    members = {
        f"{module}.py": _HOOK.read_bytes() + start.encode(),
        f"{module}.pth": f"{_tree(cell)}\nimport {module}\n".encode(errors="surrogateescape"),
    }
    wheel = Wheel.of(distribution, cell.root, wheels.tags_of(cell, plan), members)
    return write_wheel(wheel, folder, epoch=0)


def refresh(cell: Cell, plan: Plan) -> None:
    """After a compile: an editable install gets new binaries and files, and loses removed ones."""
    if _tree(cell).exists():
        _link_tree(cell, plan)


def _tree(cell: Cell) -> Path:
    return cell.root / cell.build_folder / "editable"


def _link_tree(cell: Cell, plan: Plan) -> None:
    members = wheels.members_of(cell, plan)
    shutil.rmtree(_tree(cell), ignore_errors=True)
    _tree(cell).mkdir()
    for name, source in members.items():
        (_tree(cell) / name).parent.mkdir(parents=True, exist_ok=True)
        (_tree(cell) / name).symlink_to(source)
