"""Refuses a binary that uses more of a library than its stable ABI, whichever linker made it."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from wheelkiln.cache import Files, cached
from wheelkiln.errors import WheelkilnError
from wheelkiln.planner.plan import Plan
from wheelkiln.toolchain.libraries.model import StableAbi

_MOST_NAMED = 20


def enforce(plan: Plan) -> None:
    for member, abi in plan.stable_abis:
        binary = plan.root / plan.binaries[member]
        if names := cached(("stable abi", binary, abi), partial(_outside, binary, abi)):
            more = f"and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            raise WheelkilnError(
                f"{member} uses what is outside the stable ABI of {abi.title}:",
                *names[:_MOST_NAMED],
                more,
                "Use only the stable headers, or raise or remove this setting.",
                at=abi.location,
            )


def _outside(binary: Path, abi: StableAbi) -> tuple[Any, Files]:
    from wheelkiln.binary.demangling import demangled
    from wheelkiln.binary.dynamic import read_dynamic

    with binary.open("rb") as file:
        imports = dynamic.imports if (dynamic := read_dynamic(file)) else ()
    # One with a version comes from the C or C++ library, even if the framework has a copy.
    used = {symbol.name for symbol in imports if not symbol.version}
    names = used & _exports(abi.whole) - _exports(abi.stable)
    return sorted(map(demangled, names)), [binary, *abi.whole]


def _exports(libraries: Iterable[str]) -> set[str]:
    from wheelkiln.binary.interface import exported_names

    names: set[str] = set()
    for library in libraries:
        with open(library, "rb") as file:
            names |= exported_names(file)
    return names
