"""Rules for what a wheel's binaries link and export."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from fnmatch import fnmatchcase

from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.audit.rules.checked import Checked
from wheelkiln.audit.rules.findings import Finding, some
from wheelkiln.binary.dynamic import Dynamic
from wheelkiln.config import Target
from wheelkiln.config.targets import split_library_name
from wheelkiln.errors import Located
from wheelkiln.gpu.coverage import of_each_vendor
from wheelkiln.gpu.vendors import NVIDIA
from wheelkiln.toolchain.libraries import KNOWN


def target_findings(wheel: Checked) -> Iterator[Finding]:
    targets = [target for target in wheel.expected.targets if target.forbid_deps or target.exports]
    linked = wheel.breakdown.binaries
    for target in (target for target in targets if target.is_linked):
        if not (members := [name for name in linked if _is_binary_of(target, name)]):
            if target.shared and target.is_vendored:  # Its libraries have names of their own.
                continue
            message = f"It lacks {target.name}, which {target.location} declares."
            yield Finding("missing-file", message)
        for member in members:
            for forbidden in target.forbid_deps:
                yield from _forbidden(member, forbidden, linked, wheel.breakdown)
            if target.exports:
                yield from _exports(member, target.exports, linked[member].exports.keys())


def baseline_findings(wheel: Checked) -> Iterator[Finding]:
    if not wheel.baseline:
        return
    baseline = break_down(wheel.baseline, with_dynamic=True)
    for member in (member for member in baseline.members if member.unloadable):
        yield Finding("unreadable", f"The baseline's {member.name!r} {member.unloadable}.")
    old, new = baseline.binaries, wheel.breakdown.binaries
    exports = {_untagged(name): binary.exports for name, binary in new.items()}
    for name, binary in old.items():
        gone = sorted(binary.exports.keys() - exports.get(_untagged(name), {}).keys())
        if gone and not name.partition("/")[0].endswith(".libs"):  # What is bundled is private.
            yield Finding("removed-export", f"{name} no longer exports {some(gone)}.")


def _untagged(name: str) -> str:
    return re.sub(r"\.(cpython-[^/]*|abi3)\.so$", ".so", name)


def _is_binary_of(target: Target, member: str) -> bool:
    if target.is_extension:
        return member.partition(".")[0] == target.name.replace(".", "/")
    return member.rpartition("/")[2] == f"lib{split_library_name(target.name)[1]}.so"


def _forbidden(
    member: str, forbidden: Located, linked: Mapping[str, Dynamic], breakdown: Breakdown
) -> Iterator[Finding]:
    name = forbidden.text.lower()
    meant = (known for known in KNOWN.values() if name in (known.name, known.condition))
    stems = "|".join(known.file_stem for known in meant if known.file_stem)
    stems = stems or re.escape(split_library_name(name)[1].removeprefix("lib"))
    # auditwheel adds a hash to the name of what it bundles.
    is_forbidden = re.compile(rf"(?i)lib({stems})(-[0-9a-f]{{8}})?\.so.*").fullmatch
    by_file_name = {posixpath.basename(path): path for path in linked}
    with_cuda = of_each_vendor(breakdown.libraries).get(NVIDIA, {})
    queue, seen = [[member]], {member}
    for chain in queue:
        ends = [needed for needed in linked[chain[-1]].needed if is_forbidden(needed)]
        ends += ["GPU code"] * (name == "cuda" and chain[-1] in with_cuda)
        if ends:
            way = " -> ".join((*chain, ends[0]))
            yield Finding(
                "forbid-deps", f"{forbidden.location} forbids {forbidden.text}, but: {way}"
            )
            return
        reached = {by_file_name[n] for n in linked[chain[-1]].needed if n in by_file_name} - seen
        seen |= reached
        queue += ([*chain, path] for path in sorted(reached))


def _exports(member: str, declared: Sequence[Located], exported: Set[str]) -> Iterator[Finding]:
    location = declared[0].location
    exact = {word.text for word in declared if not re.search(r"[*?]", word.text)}
    if lacking := sorted(exact - exported):
        yield Finding(
            "exports", f"{member} does not export {some(lacking)}, as {location} requires."
        )
    allowed = ("PyInit_*", "PyModExport_*", *(word.text for word in declared))
    if extra := sorted(s for s in exported if not any(fnmatchcase(s, a) for a in allowed)):
        yield Finding(
            "exports", f"{member} exports {some(extra)}, which {location} does not allow."
        )
