"""Reads flags that the user wrote for gcc or clang, to learn what they ask for."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from wheelkiln.planner.options import Flags

_TAKES_NEXT_WORD = ("-isystem", "-include")
_SANITIZER = re.compile(r"(?<![\w-])-fsanitize(-coverage)?=")
_EXECUTABLE_STACK = re.compile(r"(^|,|-z)execstack\b")
_DEBUG_INFO = re.compile(r"-g(?!0|no-|encode)")
_RULE_FOR_UNDEFINED = re.compile(r"(^|,|-z)(un)?defs\b|-no-undefined(,|$)|unresolved-symbols")
_MODE_FLAG = re.compile(r"-O\w*|-g\d?|-[DU]NDEBUG")
# It may also stand inside another flag, as in -Xcompiler=-mavx2.
_CPU_FLAG = re.compile(
    r"(?:^|[=, ])(-m(?:arch=|cpu=|(?:no-)?(?:avx|s?sse|fma|bmi|f16c|popcnt|lzcnt|movbe))[\w.+-]*)"
)
# The flag may be empty, for a path that is a word of its own.
_FLAG_WITH_PATH = re.compile(
    r"(?P<flag>-[ILB]|@|-isystem|-iquote|-idirafter|-include|-imacros|-Wl,--version-script[=,]|)"
    r"(?P<path>.+)"
)


def has_sanitizer(flags: Iterable[str]) -> bool:
    return any(_SANITIZER.search(flag) for flag in flags)


def asks_for_executable_stack(linkopts: Iterable[str]) -> bool:
    return any(_EXECUTABLE_STACK.search(flag) for flag in linkopts)


def asks_for_debug_info(flags: Iterable[str]) -> bool:
    return any(_DEBUG_INFO.match(flag) for flag in flags)


def rules_on_undefined_symbols(linkopts: Iterable[str]) -> bool:
    """Return whether some flag already allows or forbids undefined symbols."""
    return any(_RULE_FOR_UNDEFINED.search(flag) for flag in linkopts)


def mode_flags_among(flags: Iterable[str]) -> Flags:
    """Return the flags that choose optimisation, debug info and assertions."""
    return tuple(flag for flag in flags if _MODE_FLAG.fullmatch(flag))


def cpu_flags_among(flags: Iterable[str]) -> Flags:
    """Return the flags that choose CPU instructions. Of several -march, only the last is kept."""
    by_option = {}
    for word in flags:
        for flag in _CPU_FLAG.findall(word):
            by_option[flag.partition("=")[0]] = flag
    return tuple(by_option.values())


def group(flags: Flags) -> list[Flags]:
    """Return each flag as a tuple of its own, with -isystem and -include joined to their value."""
    groups: list[Flags] = []
    words = iter(flags)
    for word in words:
        if word in _TAKES_NEXT_WORD:
            groups.append((word, next(words, "")))
        else:
            groups.append((word,))
    return groups


def with_absolute_paths(flags: Iterable[str], root: Path) -> Flags:
    """Return the flags with each path in them made absolute, for a tool that runs elsewhere.

    A word counts as a path if there is such a file in `root`, or if it follows -isystem.
    """
    rewritten = []
    previous = ""
    for word in flags:
        match = _FLAG_WITH_PATH.fullmatch(word)
        if match and _is_path(match["path"], previous, root):
            rewritten.append(match["flag"] + os.path.normpath(root / match["path"]))
        else:
            rewritten.append(word)
        previous = word
    return tuple(rewritten)


def _is_path(text: str, previous_word: str, root: Path) -> bool:
    if text.startswith("-") or previous_word in ("-D", "-U"):
        return False
    return previous_word == "-isystem" or os.path.exists(root / text)
