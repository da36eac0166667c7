"""Notes in a binary which processors it was compiled for, so that the wheel alone can tell.

GNU's own note would make the loader refuse a binary that chooses its code at run time.
"""

import os
import re
from collections.abc import Iterable, Sequence

from wheelkiln import process
from wheelkiln.planner import flags
from wheelkiln.planner.build import Build
from wheelkiln.planner.drivers.host import Flags
from wheelkiln.planner.plan import Step

_FLAG = re.compile(
    r"(?:^|[=, ])(-m(?:arch=|cpu=|(?:no-)?(?:avx|s?sse|fma|bmi|f16c|popcnt|lzcnt|movbe))[\w.+-]*)"
)
# The macros of the instructions that each level of x86-64 adds.
_LEVELS = {
    4: r"__AVX512F__",
    3: r"__(AVX|BMI|F16C|FMA|LZCNT|MOVBE)__",
    2: r"__(SSE3|POPCNT)__",
    1: r"__x86_64__",
}
_NOTE = """\
.file "processor.s"
.section .note.wheelkiln, "a", %note
.balign 4
.long 10, 2f - 1f, 1
.asciz "wheelkiln"
.balign 4
1: .asciz "{}"
2: .balign 4
.section .note.GNU-stack, "", %progbits
"""


def cpu_flags(arguments: Iterable[str]) -> Flags:
    """Those that choose instructions. Of several -march, the last holds."""
    found = (flag for word in arguments if "-m" in word for flag in _FLAG.findall(word))
    return tuple({flag.partition("=")[0]: flag for flag in found}.values())


def note_source(build: Build, steps: Sequence[Step]) -> str:
    """Assembly, or nothing for the usual binary. Flags for some files are for dispatch."""
    sets = {cpu_flags(step.arguments) for step in steps}
    if len(sets) > 1:
        per_file = flags.per_file_flags(build)
        sets = {cpu_flags(_without(step.arguments, per_file(step.label))) for step in steps}
    if not any(sets):
        return ""
    level = max(_level(build, each) for each in sets)
    return _NOTE.format(" ".join((str(level), *sorted({flag for each in sets for flag in each}))))


def _without(arguments: Flags, last: Flags) -> list[str]:
    kept = [flag for word in arguments for flag in _FLAG.findall(word)][::-1]
    for flag in (flag for word in last for flag in _FLAG.findall(word) if flag in kept):
        kept.remove(flag)
    return kept[::-1]


def _level(build: Build, chosen: Flags) -> int:
    question = (*build.toolchain.host.main.command, *chosen, "-dM", "-E", "-xc", os.devnull)
    macros = process.run(question).stdout
    return next((level for level, macro in _LEVELS.items() if re.search(macro, macros)), 0)
