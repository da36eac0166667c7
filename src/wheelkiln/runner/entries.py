"""Refuses an extension that links, but whose entry Python would not find."""

from functools import partial
from pathlib import Path
from typing import Any

from wheelkiln.cache import Files, cached
from wheelkiln.errors import WheelkilnError
from wheelkiln.planner.plan import Plan


def require_exported(plan: Plan) -> None:
    for member, location in plan.extensions.items():
        binary = plan.root / plan.binaries[member]
        if not cached(("entry", binary), partial(_is_importable, member, binary)):
            name = member.rpartition("/")[2].partition(".")[0]
            raise WheelkilnError(
                f"{member} does not export PyInit_{name}, so it cannot be imported.",
                "Declare that function with PyMODINIT_FUNC, or add copts: [-fvisibility=default]",
                at=location,
            )


def _is_importable(member: str, binary: Path) -> tuple[Any, Files]:
    from wheelkiln.binary.dynamic import read_dynamic
    from wheelkiln.wheel.layout import module_of

    with binary.open("rb") as file:
        dynamic = read_dynamic(file)
    return bool(dynamic and module_of(member, dynamic.exports)), [binary]
