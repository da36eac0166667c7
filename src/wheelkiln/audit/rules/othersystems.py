"""Checks that the binaries for Windows and macOS would load on the systems that the tags name."""

import re
from collections import defaultdict
from collections.abc import Iterator

from wheelkiln.audit.loading import systems
from wheelkiln.audit.loading.othersystems import resolve_other_systems
from wheelkiln.audit.loading.packages import OtherPackages, WheelPackage
from wheelkiln.audit.loading.resolution import LIBRARY
from wheelkiln.audit.rules.checked import CheckedWheel
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, Rule, some
from wheelkiln.audit.rules.loading import MISSING_LIBRARY, report_doubts, report_undefined_symbols
from wheelkiln.audit.rules.system import PLATFORM_POLICY
from wheelkiln.binary.model import MACOS, WINDOWS
from wheelkiln.toolchain.hosts.compilers import dotted

FILE_CASE = Rule("file-case")

_MACOS_TAG = re.compile(r"macosx_(?P<major>\d{1,3})_(?P<minor>\d{1,3})_\w+")
_REPAIR_TOOLS = {WINDOWS: "delvewheel", MACOS: "delocate"}


def check(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report what keeps a wheel from installing or loading on Windows or macOS."""
    yield from _check_case_of_names(wheel)
    # A wheel has no tags if its name is malformed, which the rule file-name reports.
    if not wheel.file.tags:
        return
    for system in wheel.judged_systems:
        if system in _REPAIR_TOOLS:
            yield from _check_loading(wheel, system)
    for platform in dict.fromkeys(tag.platform for tag in wheel.file.tags):
        yield from _check_oldest_macos(wheel, platform)


def _check_loading(wheel: CheckedWheel, system: str) -> Iterator[Finding]:
    """Report each library and symbol that is missing, and warn where the files cannot tell."""
    verdicts = resolve_other_systems(
        WheelPackage(wheel.file, wheel.view.members),
        systems.with_binaries_for(wheel.breakdown, system),
        wheel.expected.provided_libs,
        OtherPackages({}, is_whole_environment=False),
    )
    unmet = list(dict.fromkeys(verdicts.unmet))
    hint = (
        f"Bundle it with {_REPAIR_TOOLS[system]}, require the package that has it, or build"
        " without it."
    )
    for need in unmet:
        if need.kind == LIBRARY:
            message = f"{need.member} needs {need.name}, but {need.reason}. {hint}"
            yield Finding(MISSING_LIBRARY, message, member=need.member)
    yield from report_undefined_symbols(unmet, "Build both together.")
    yield from report_doubts(verdicts.doubts, is_own=wheel.expected.is_own)


def _check_oldest_macos(wheel: CheckedWheel, platform: str) -> Iterator[Finding]:
    """Report binaries that were built for a newer macOS than a tag promises."""
    tag = _MACOS_TAG.fullmatch(platform)
    if not tag:
        return
    members_by_version = defaultdict(list)
    for cpu in systems.architectures_of_tag(platform):
        promised = max((int(tag["major"]), int(tag["minor"])), systems.first_macos_for(cpu))
        for name, binary in wheel.binaries.items():
            built = binary.slice_for(cpu)
            if built and built.system == MACOS and _as_in_tag(built.oldest_system) > promised:
                members_by_version[built.oldest_system, cpu].append(name)
    for (version, cpu), members in sorted(members_by_version.items()):
        verb = "needs" if len(members) == 1 else "need"
        message = (
            f"{some(members)} {verb} macOS {dotted(version)} on {cpu}, which {platform} does not"
            " promise. Build with a lower MACOSX_DEPLOYMENT_TARGET, or raise the tag."
        )
        yield Finding(PLATFORM_POLICY, message)


def _as_in_tag(version: tuple[int, ...]) -> tuple[int, ...]:
    """Return a version of macOS as a tag can name it. From 11 on, that is without the minor one."""
    return (version[0], 0) if version >= (11,) else version


def _check_case_of_names(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report members that become one file where names ignore case, as on Windows and macOS."""
    platforms = {tag.platform for tag in wheel.file.tags}
    is_for_those = any(systems.system_of_tag(each) in (WINDOWS, MACOS) for each in platforms)
    if not is_for_those and "any" not in platforms:
        return
    twins_by_name = defaultdict(list)
    for name, member in wheel.file.members_by_name.items():
        twins_by_name[name.lower()].append(member)
    for twins in twins_by_name.values():
        # Which of two equal files is kept makes no difference.
        if len({(member.CRC, member.file_size) for member in twins}) > 1:
            names = [member.filename for member in twins]
            message = (
                f"{some(names)} differ only in case, so on Windows and macOS one replaces the"
                " other. Rename one."
            )
            yield Finding(FILE_CASE, message, ERROR if is_for_those else WARNING, member=names[-1])
