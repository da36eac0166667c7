"""Checks that a wheel still exports all that an earlier wheel, the baseline, did."""

import re
from collections.abc import Iterator

from wheelkiln.audit.breakdown import break_down
from wheelkiln.audit.rules.checked import CheckedWheel, is_bundled
from wheelkiln.audit.rules.findings import UNREADABLE, Finding, Rule, some

REMOVED_EXPORT = Rule("removed-export")

_ABI_SUFFIX = re.compile(r"\.(cpython-[^/]*|abi3)\.so$")


def check(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report the symbols that a binary of the baseline exports, and its successor does not."""
    if not wheel.baseline:
        return
    baseline = break_down(wheel.baseline, with_dynamic=True)
    for member in baseline.members:
        if member.unloadable:
            yield Finding(UNREADABLE, f"The baseline's {member.name!r} {member.unloadable}.")

    new_exports = {_strip_abi(name): binary.exports for name, binary in wheel.binaries.items()}
    for name, old_binary in baseline.binaries.items():
        if is_bundled(name):  # What is bundled is private.
            continue
        still_exported = new_exports.get(_strip_abi(name), {})
        removed = sorted(old_binary.exports.keys() - still_exported.keys())
        if removed:
            yield Finding(REMOVED_EXPORT, f"{name} no longer exports {some(removed)}.")


def _strip_abi(member: str) -> str:
    """Return a binary's name as it is for every Python: demo/_c.so for demo/_c.abi3.so."""
    return _ABI_SUFFIX.sub(".so", member)
