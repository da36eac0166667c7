"""The wheels that a release consists of: each variant, for each Python."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name, parse_wheel_filename

from wheelkiln.config import settings
from wheelkiln.config.project import Project
from wheelkiln.config.selection import Selection
from wheelkiln.config.values import texts
from wheelkiln.errors import ConfigError, Problems, suggestion
from wheelkiln.native import conditions
from wheelkiln.pipeline.artifacts import is_from
from wheelkiln.pipeline.cell import Cell, resolve_cell
from wheelkiln.toolchain.choice import target_cpu


class Slot(NamedTuple):
    cell: Cell
    python: str

    def __str__(self) -> str:
        return f"{self.cell.selection.name} for Python {self.python}"

    def is_filled_by(self, wheel: Path) -> bool:
        if not is_from(self.cell, wheel):
            return False
        _, version, _, tags = parse_wheel_filename(wheel.name)
        abis = ("abi3", "none", f"cp{self.python.replace('.', '')}")
        platforms = ("any", target_cpu(self.cell.settings))
        has_label = bool(version.local) == bool(self.cell.settings[settings.LOCAL_VERSION])
        return has_label and any(t.abi in abis and t.platform.endswith(platforms) for t in tags)


def lineup(project: Project) -> list[Slot]:
    """A wheel that serves every Python is built once, with the oldest."""
    running = f"{sys.version_info[0]}.{sys.version_info[1]}{'t' * ('t' in sys.abiflags)}"
    pythons = sorted(set(texts(project.pythons))) or [running]
    jobs = [resolve_cell(project, Selection(variant)) for variant in project.variants]
    slots = [
        Slot(cell, v) for cell in jobs for v in (pythons if _abi(cell) == "each" else pythons[:1])
    ]
    _refuse_one_name(jobs)
    return slots


def narrowed(slots: Sequence[Slot], variant: str | None, python: str | None) -> list[Slot]:
    names = [slot.cell.selection.name for slot in slots]
    if variant and variant not in names:
        hint = suggestion(variant, names, list_all=True)
        raise ConfigError(f"there is no variant {variant}.", None, hint)
    matching = [
        s for s in slots if variant in (None, s.cell.selection.name) and python in (None, s.python)
    ]
    if not matching:
        raise ConfigError(
            f"The release has no such wheel for Python {python}.",
            None,
            "`wheelkiln matrix` lists them.",
        )
    return matching


def _abi(cell: Cell) -> str:
    is_on = cell.settings[settings.CUDA_ENABLE] != "off"
    targets = conditions.as_built(cell.project, cell.settings, has_cuda=is_on)
    if not cell.is_foreign and not any(target.is_extension for target in targets):
        return "none"
    return cell.settings[settings.ABI3] or "each"


def _refuse_one_name(jobs: Sequence[Cell]) -> None:
    problems, first = Problems(), dict[object, Cell]()
    for cell in jobs:
        name = canonicalize_name(cell.project.name + cell.identity.name_suffix)
        platform = target_cpu(cell.settings), cell.settings[settings.MANYLINUX].replace(".", "_")
        other = first.setdefault(
            (name, cell.identity.local_version.lower(), platform, _abi(cell)), cell
        )
        if other is not cell:
            problems.add(
                f"{other.selection.name} and {cell.selection.name} would get one file name.",
                None,
                "Give one of these variants a name_suffix, such as -cu13.",
            )
    problems.raise_any()
