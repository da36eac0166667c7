"""Refuses a flag or macro that gives a framework's code another std::string than its own.

What only a source or a prebuilt library says is found after linking, in `runner.frameworkchecks`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wheelkiln.binary.stringabi import MACRO, NEW
from wheelkiln.config import Target, settings
from wheelkiln.errors import ConfigError, Location
from wheelkiln.planner.build import Build, user_compile_flags
from wheelkiln.planner.compiling import Compiled, ObjectFile
from wheelkiln.planner.gnu import userflags
from wheelkiln.planner.options import Flags
from wheelkiln.toolchain.libraries.model import Dependency, FrameworkAbi

# The option may be the word before, or stand inside another, as in -Xcompiler=-DNAME or -Wp,-UNAME.
_MACRO_FLAG = (
    r"(?:^|[\s=,])(?P<option>-[DU]\s*|--(?:un)?define-macro[\s=])"
    rf"{MACRO}(?:=(?P<value>\w*))?(?!\w)"
)
_OPTIONS_BEFORE_A_MACRO = ("-D", "-U", "--define-macro", "--undefine-macro")
# A macro that is defined without a value is 1, and so is libstdc++'s default for this one.
_DEFAULT = NEW


class _Choice(NamedTuple):
    """A string ABI that the user asks for."""

    abi: str
    spelling: str  # the flag or the definition, for a message
    location: Location | None


def require_frameworks_abi(build: Build, target: Target, compiled: Mapping[str, Compiled]) -> None:
    """Raise ConfigError if a part of a binary would not get its framework's string ABI."""
    frameworks = _frameworks_among(build.dependencies_of(target))
    if not frameworks:
        return
    first, *others = frameworks
    for other in others:
        if other.string_abi != first.string_abi:
            raise ConfigError(
                f"{target.name} cannot use both {first.title}, which has {MACRO}="
                f"{first.string_abi}, and {other.title}, which has {other.string_abi}.",
                "Give each a target of its own, or choose releases that agree.",
                at=other.location,
            )

    for part in build.graph.parts(target):
        if not _frameworks_among(build.dependencies_of(part)):
            continue  # It may have an ABI of its own, behind an interface in C.
        # The sources of a target differ in their flags only by these two.
        objects = compiled[part.name].objects
        distinct = {(each.language, each.options.file_copts): each for each in objects}
        for each in distinct.values():
            choice = None if each.language == "c" else _last_choice(build, part, each)
            if choice and choice.abi != first.string_abi:
                raise ConfigError(
                    f"{choice.spelling} contradicts {first.title}, which was built with"
                    f" {MACRO}={first.string_abi}.",
                    f"{target.name} would fail to load, or misread strings.",
                    "Remove it: a target gets its framework's value by itself.",
                    at=choice.location,
                )


def _frameworks_among(dependencies: Sequence[Dependency]) -> list[FrameworkAbi]:
    """Return the frameworks whose string ABI the code that uses them must have."""
    abis = [dependency.framework_abi for dependency in dependencies]
    return [abi for abi in abis if abi and abi.string_abi]


def _last_choice(build: Build, target: Target, compiled: ObjectFile) -> _Choice | None:
    """Return the user's last word on the string ABI of one object, or None if there is none."""
    flags = build.drivers[compiled.language].user_flags(compiled.options)
    last_flag = None
    previous = ""
    for word in _read(build, flags):
        flag = f"{previous} {word}" if previous in _OPTIONS_BEFORE_A_MACRO else word
        previous = word
        abi = _abi_of_flag(flag)
        if abi:
            last_flag = _Choice(abi, flag, _location_of_flag(build, target, word, flags))
    if last_flag:
        return last_flag

    if MACRO not in compiled.options.defines:
        return None
    abi = compiled.options.defines[MACRO] or _DEFAULT
    return _Choice(abi, f"{MACRO}={abi} in defines", _location_of_define(build, target))


def _abi_of_flag(flag: str) -> str | None:
    """Return the string ABI that a flag asks for, or None if it is about something else."""
    if MACRO not in flag:
        return None
    # Another macro may hold the text of some flags, so a definition counts only by its own name.
    match = re.match(_MACRO_FLAG, flag) if flag.startswith("-D") else re.search(_MACRO_FLAG, flag)
    if not match:
        return None
    return match["value"] or _DEFAULT


def _read(build: Build, flags: Sequence[str]) -> Flags:
    return userflags.with_response_files_read(flags, build.env.root)


def _location_of_flag(build: Build, target: Target, word: str, flags: Flags) -> Location | None:
    """Return where a word among a source's `flags` was written, or the file with it was named."""
    for flag in reversed(user_compile_flags(build.settings, build.gpu_stack, [target])):
        if flag.text in flags and word in _read(build, [flag.text]):
            return flag.location
    if word in _read(build, build.settings[settings.CXX]):
        return build.settings.location(settings.CXX)
    for owner in build.graph.targets.values():
        for dep in build.graph.outside_deps(owner):
            if word in build.dependencies[dep.text.lower()].copts:  # They are pkg-config's.
                return dep.location
    return target.location


def _location_of_define(build: Build, target: Target) -> Location:
    """Return the place of the `defines` that give a target the macro. The setting's win."""
    assignments = build.settings.entries[settings.DEFINES.key].effective
    strongest_first: list[Location] = [
        assignment.location for assignment in reversed(assignments) if MACRO in assignment.value
    ]
    strongest_first += build.graph.inherited(target, _location_if_defines_it)
    return strongest_first[0]


def _location_if_defines_it(target: Target) -> list[Location]:
    return [target.location] if MACRO in target.defines else []
