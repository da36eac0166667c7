"""Checks that a wheel still exports all that an earlier wheel, the baseline, did.

Each build is compared under its binaries' usual names, so either wheel may have launchers.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wheelkiln.audit.breakdown import Breakdown, break_down_wheel
from wheelkiln.audit.buildview import list_views
from wheelkiln.audit.loading.systems import without_spares
from wheelkiln.audit.rules.checked import CheckedWheel, is_bundled
from wheelkiln.audit.rules.findings import UNREADABLE, Finding, Rule, some
from wheelkiln.wheel.layout import module_of
from wheelkiln.wheel.wheelfile import WheelFile
from wheelkiln.wheel.whole import open_whole

REMOVED_EXPORT = Rule("removed-export")

_ABI_SUFFIX = re.compile(r"\.(cpython-[^/]*|abi3t?|cp\d+t?-win\w+)(?=\.(so|pyd)$)")


class _Exports(NamedTuple):
    """What the binaries of one build export. A wheel without launchers is one, with no label."""

    label: str
    has_gpu_code: bool
    symbols: dict[str, set[str]]  # by the binary's usual name


def check(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report the symbols that a binary of the baseline exports, and its successor does not."""
    if not wheel.baseline:
        return
    with open_whole(wheel.baseline) as file:
        baseline = break_down_wheel(file, with_dynamic=True, with_sizes=False)
        old_builds = _list_exports(file, baseline)
    for member in without_spares(baseline, file.tags).members:
        if member.unloadable:
            yield Finding(UNREADABLE, f"The baseline's {member.name!r} {member.unloadable}.")

    new_builds = _list_exports(wheel.file, wheel.breakdown)
    for new, promised in _pair_builds(old_builds, new_builds):
        exports = {_strip_abi(name): symbols for name, symbols in new.symbols.items()}
        place = f" in the build for {new.label}" if len(new_builds) > 1 else ""
        for name, symbols in promised.items():
            removed = sorted(symbols - exports.get(_strip_abi(name), set()))
            if removed:
                yield Finding(REMOVED_EXPORT, f"{name} no longer exports {some(removed)}{place}.")


def _list_exports(wheel: WheelFile, breakdown: Breakdown) -> list[_Exports]:
    """Return what each build of a wheel exports. Bundled and data libraries are private."""
    data_libraries = {member.name for member in breakdown.members if member.stored_code}
    builds = []
    for view in list_views(wheel):
        shown = without_spares(view.show_breakdown(breakdown), wheel.tags)
        symbols = {}
        for name, binary in shown.binaries.items():
            if not is_bundled(name) and name not in data_libraries:
                symbols[name] = set(binary.exports)
        label = view.build.label if view.build else ""
        builds.append(_Exports(label, bool(shown.libraries), symbols))
    return builds


def _pair_builds(
    old_builds: Sequence[_Exports], new_builds: Sequence[_Exports]
) -> Iterator[tuple[_Exports, dict[str, set[str]]]]:
    """Yield each new build with the symbols that it must keep, by binary.

    Those are its own old ones. A build for a new release must keep what all old builds of its kind
    had, with or without GPU code. One of a new kind promises nothing, if others carry on the old.
    """
    old_kinds = {old.has_gpu_code for old in old_builds}
    is_carried_on = any(new.has_gpu_code in old_kinds for new in new_builds)
    for new in new_builds:
        earlier = [old for old in old_builds if new.label and old.label == new.label]
        if earlier:
            yield new, earlier[0].symbols
            continue
        earlier = [old for old in old_builds if old.has_gpu_code == new.has_gpu_code]
        if earlier or not is_carried_on:
            yield new, _common_symbols(earlier or old_builds, new)


def _common_symbols(builds: Sequence[_Exports], new: _Exports) -> dict[str, set[str]]:
    """Return the symbols that all these builds have, and that a new one can be held to."""
    common = {}
    for name, symbols in builds[0].symbols.items():
        kept = symbols.intersection(*(build.symbols.get(name, ()) for build in builds))
        if new.label and module_of(name, symbols):
            # Some builders export the framework's inline functions, which change with its release.
            # An extension's launcher passes on no C++ symbol anyway.
            kept = {symbol for symbol in kept if not symbol.startswith("_Z")}
        common[name] = kept
    return common


def _strip_abi(member: str) -> str:
    """Return a binary's name as it is for every Python: demo/_c.so for demo/_c.abi3.so."""
    return _ABI_SUFFIX.sub("", member)
