"""A project's own rules for its wheels."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from fnmatch import fnmatchcase

from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.rules.findings import WARNING, Finding
from wheelkiln.binary import elf, formats
from wheelkiln.binary.elf import Linkage
from wheelkiln.binary.sections import Unreadable
from wheelkiln.config.shapes import Located
from wheelkiln.errors import listing
from wheelkiln.gpu.nvidia import coverage
from wheelkiln.gpu.nvidia.capabilities import dotted
from wheelkiln.patterns import matcher
from wheelkiln.toolchain.libraries import cuda
from wheelkiln.wheel.archive import Archive

_FILE_STEMS = {"tensorrt": "nvinfer.*", "openmp": "g?omp|iomp5", "torch": "torch.*|c10.*"}
_MOST_NAMED = 10


def contents_findings(names: Set[str], rules: Mapping[str, Sequence[Located]]) -> Iterator[Finding]:
    for pattern in rules.get("require", ()):
        if not any(map(matcher([pattern.text]), names)):
            yield Finding(
                "contents", f"Nothing matches {pattern.text}, which {pattern.location} requires."
            )
    for pattern in rules.get("forbid", ()):
        if found := sorted(filter(matcher([pattern.text]), names)):
            yield Finding("contents", f"It has {_some(found)}, which {pattern.location} forbids.")


def module_findings(names: Set[str], modules: Iterable[str]) -> Iterator[Finding]:
    if lacking := sorted(set(modules) - names):
        yield Finding(
            "missing-module", f"It lacks {_some(lacking)}, which the source has.", WARNING
        )


def linkages(archive: Archive, unreadable: list[Finding]) -> dict[str, Linkage]:
    found = {}
    for member in archive.members:
        if formats.format_of(member.filename, archive.head(member, formats.HEAD_BYTES)) == "elf":
            try:
                with archive.unpacked(member) as file:
                    found[member.filename] = elf.linkage(file)
            except Unreadable as fault:
                unreadable.append(Finding("unreadable", f"{member.filename!r} {fault}."))
    return found


def forbidden_findings(
    member: str, forbidden: Located, linked: Mapping[str, Linkage], breakdown: Breakdown
) -> Iterator[Finding]:
    name = forbidden.text.lower()
    stems = "|".join(cuda.FILE_STEMS.values()) if name == "cuda" else cuda.FILE_STEMS.get(name)
    stems = stems or _FILE_STEMS.get(name) or re.escape(name.rpartition(".")[2].removeprefix("lib"))
    # auditwheel adds a hash to the name of what it bundles.
    is_forbidden = re.compile(rf"(?i)lib({stems})(-[0-9a-f]{{8}})?\.so.*").fullmatch
    by_file_name = {posixpath.basename(path): path for path in linked}
    queue, seen = [[member]], {member}
    for chain in queue:
        ends = [needed for needed in linked[chain[-1]].needed if is_forbidden(needed)]
        ends += ["GPU code"] * (name == "cuda" and chain[-1] in breakdown.libraries)
        if ends:
            way = " -> ".join((*chain, ends[0]))
            yield Finding(
                "forbid-deps", f"{forbidden.location} forbids {forbidden.text}, but: {way}"
            )
            return
        reached = {by_file_name[n] for n in linked[chain[-1]].needed if n in by_file_name} - seen
        seen |= reached
        queue += ([*chain, path] for path in sorted(reached))


def export_findings(
    member: str, declared: Sequence[Located], exported: Set[str]
) -> Iterator[Finding]:
    location = declared[0].location
    exact = {word.text for word in declared if not re.search(r"[*?]", word.text)}
    if lacking := sorted(exact - exported):
        yield Finding(
            "exports", f"{member} does not export {_some(lacking)}, as {location} requires."
        )
    allowed = ("PyInit_*", *(word.text for word in declared))
    if extra := sorted(s for s in exported if not any(fnmatchcase(s, a) for a in allowed)):
        yield Finding(
            "exports", f"{member} exports {_some(extra)}, which {location} does not allow."
        )


def removed_export_findings(
    old: Mapping[str, Linkage], new: Mapping[str, Linkage]
) -> Iterator[Finding]:
    def untagged(name: str) -> str:
        return re.sub(r"\.(cpython-[^/]*|abi3)\.so$", ".so", name)

    exports = {untagged(name): linkage.exports for name, linkage in new.items()}
    for name, linkage in old.items():
        is_bundled = name.partition("/")[0].endswith(".libs")
        if not is_bundled and (
            gone := sorted(linkage.exports - exports.get(untagged(name), set()))
        ):
            yield Finding("removed-export", f"{name} no longer exports {_some(gone)}.")


def gpu_findings(
    breakdown: Breakdown, wanted: Sequence[tuple[int, bool]], asker: str, severity: str
) -> Iterator[Finding]:
    for name, fault in breakdown.unreadable.items():
        yield Finding("unreadable", f"{name!r} {fault}.")
    if not breakdown.libraries:
        yield Finding("gpus", f"It has no GPU code, which {asker} asks for.")
    for name, gpu, verdict in coverage.shortfalls(breakdown.libraries, wanted):
        yield Finding(
            "gpus", f"{name} is {verdict} on {dotted(gpu)}, which {asker} asks for.", severity
        )


def _some(names: Sequence[str]) -> str:
    more = [f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    return listing([*names[:_MOST_NAMED], *more])
