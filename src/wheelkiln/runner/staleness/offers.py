"""What a build directory has compiled, described so that other cells of the project can find it."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from wheelkiln.cache import load_checked, store_checked
from wheelkiln.planner.plan import Step
from wheelkiln.runner.staleness.contents import located

FILE = "offers"
BUILD_DIRECTORY = "\0"  # stands for it, in a command or a path
LIMITED_API = "Py_LIMITED_API"
_FORMAT = 1
# With these, an object depends on its own name or on the command's text, or has a file beside it.
_TIES_TO_ITS_PLACE = re.compile(
    r"(^|[=,'])-(gsplit-dwarf|-?coverage|f(test-coverage|profile|auto-profile|branch-prob|dump|stack-usage)"
    r"|ftime-trace|-?save-temps|-?keep|[fg]record-|g(gdb)?3)"
)


class Portable(NamedTuple):
    """A command, with what differs between cells and may not matter set apart."""

    key: str  # of all the rest
    directories: Sequence[str]  # of outside headers, such as Python's, in the order of the search
    limited_api: str
    may_name_build_directory: bool  # in debug info, which is perhaps compressed


class Offer(NamedTuple):
    output: str
    ledger_key: str
    directories: Sequence[str]
    limited_api: str
    witnesses: Mapping[str, str]  # for each of the directories that was read from, one such header


def portable(step: Step, context: str, build_directory: str) -> Portable | None:
    """None for a step whose result is of no use elsewhere."""
    words = [_for_the_host(w).replace(build_directory, BUILD_DIRECTORY) for w in step.arguments]
    if any(map(_TIES_TO_ITS_PLACE.search, words)):
        return None
    directories, limited_api, rest, remaining = [], "", [], iter(words)
    for word in remaining:
        if word == "-isystem":
            directories.append(next(remaining, ""))
        elif word.startswith(f"-D{LIMITED_API}="):
            limited_api = word
        else:
            rest.append(word)
    maps = {f"-ffile-prefix-map={directory}=include" for directory in directories}
    text = "\0\0".join((context, *(word for word in rest if word not in maps)))
    has_debug_info = any(re.match(r"-g(?!0|no-|encode)|-G$|--device-debug", w) for w in rest)
    is_mapped = f"-ffile-prefix-map={BUILD_DIRECTORY}=build" in rest
    key = sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
    return Portable(key, directories, limited_api, has_debug_info and not is_mapped)


def witnesses(root: str, directories: Sequence[str], files: Collection[str]) -> dict[str, str]:
    """Not for directories in the build directory, whose files are compared by content."""
    found: dict[str, str] = {}
    outside = [directory for directory in directories if BUILD_DIRECTORY not in directory]
    for directory in outside:
        for start in _spellings(root, directory):
            if names := [path.removeprefix(start) for path in files if path.startswith(start)]:
                found[directory] = min(names)
    return found


def load(directory: Path) -> dict[str, Offer]:
    """By their portable keys. Only the directory's ledger can tell whether one still holds."""
    stored = load_checked(directory / FILE)
    is_readable = stored and stored[0] == _FORMAT
    return {key: Offer(*fields) for key, fields in stored[1].items()} if is_readable else {}


def add(directory: Path, new: Mapping[str, Offer], ledger_keys: Mapping[str, str]) -> None:
    kept = {k: o for k, o in load(directory).items() if ledger_keys.get(o.output) == o.ledger_key}
    store_checked(directory / FILE, [_FORMAT, kept | dict(new)])


def _spellings(root: str, directory: str) -> Iterator[str]:
    """Compilers report a path as it was spelled, or with its links resolved."""
    for spelling in {
        directory,
        os.path.normpath(directory),
        os.path.realpath(located(root, directory)),
    }:
        yield f"{spelling.rstrip('/')}/"


def _for_the_host(word: str) -> str:
    """A flag that nvcc passes on, as the host compiler gets it."""
    if not re.match(r"-Xcompiler='?(-isystem|-ffile-prefix-map=|-D|-g|/)", word):
        return word
    try:
        (flag,) = shlex.split(re.sub(r"\\(.)", r"\1", word.partition("=")[2]))
    except ValueError:
        return word
    return flag
