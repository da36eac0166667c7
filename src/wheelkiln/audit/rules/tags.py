"""Checks a wheel's binaries against the system, architecture and Python that its tags name."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.tags import Tag

from wheelkiln.audit.breakdown import Member
from wheelkiln.audit.loading.system import OTHER_SYSTEMS
from wheelkiln.audit.rules.checked import CheckedWheel
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, Rule, some
from wheelkiln.binary import formats
from wheelkiln.binary.model import Binary
from wheelkiln.python import PythonRange, PythonVersion, versions_for
from wheelkiln.wheel.policies import is_musl, policy_of
from wheelkiln.wheel.tags import Tags

DAMAGED_BINARY = Rule("damaged-binary")
BINARY_PLATFORM = Rule("binary-platform")
BINARY_PYTHON = Rule("binary-python")
STABLE_ABI = Rule("stable-abi")

_LIBRARY_NAME = re.compile(r"\.(so(\.[\d.]+)?|dylib|dll|pyd)$")
# A program's name ends in .bin, or has no dot.
_PROGRAM_NAME = re.compile(r"(\.bin|(^|/)[^./]+)$")
# The end of a name such as _c.cpython-314t-x86_64-linux-gnu.so or _c.abi3.so.
_EXTENSION_SUFFIX = re.compile(
    r"\.(cpython-(?P<cpython>\d+[a-z]*)(-[\w-]+)?|(?P<stable>abi3t?))\.so$"
)
_PYTHON_API_SYMBOL = re.compile(r"_?Py[A-Z_]")

_LINUX_OS_ABIS = (0, 3)  # ELFOSABI_NONE and ELFOSABI_GNU
_LIBC_BY_TAG_FAMILY = {"manylinux": "glibc", "musllinux": "musl"}
_SYSTEM_BY_TAG_PREFIX = {"any": "any", "win": "Windows", "macosx": "macOS"}


class _Machine(NamedTuple):
    """The kind of machine that a binary or a tag is for. None stands for a part that is open."""

    system: str
    architecture: str | None = None
    libc: str | None = None

    def matches(self, other: "_Machine") -> bool:
        """Return whether the two agree in every part that both state."""
        if self.system != other.system:
            return False
        if self.architecture and other.architecture and self.architecture != other.architecture:
            return False
        return not self.libc or not other.libc or self.libc == other.libc

    def __str__(self) -> str:
        text = self.system
        if self.architecture:
            text = f"{self.architecture} {text}"
        if self.libc:
            text = f"{text} with {self.libc}"
        return text


def check(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report binaries that are damaged, or are for another machine or Python than the tags say."""
    yield from _check_for_damage(wheel)
    yield from _check_platforms(wheel)
    yield from _check_pythons(wheel)
    yield from _check_stable_abi(wheel)


def _check_for_damage(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report binaries that cannot be loaded. One that is only data gives a warning."""
    for member in wheel.breakdown.members:
        fault = member.unloadable
        if not member.format and _EXTENSION_SUFFIX.search(member.name):
            fault = "is named like an extension, but is empty or text"
        if fault:
            message = f"{member.name} {fault}. Build it again, or leave it out."
            yield Finding(DAMAGED_BINARY, message, ERROR if _is_code(member) else WARNING)


def _is_code(member: Member) -> bool:
    """Return whether the member is named like a library or a program.

    Other binaries are data to the package, such as firmware or a test's input.
    """
    if _LIBRARY_NAME.search(member.name):
        return True
    return member.format == formats.ELF and bool(_PROGRAM_NAME.search(member.name))


def _check_platforms(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report binaries for another system, architecture or C library than a platform tag names."""
    machines = {}
    for member in wheel.breakdown.members:
        machine = _find_machine_of_binary(member)
        if machine:
            machines[member.name] = machine
    for platform in dict.fromkeys(tag.platform for tag in wheel.file.tags):
        yield from _check_platform(wheel, platform, machines)


def _check_platform(
    wheel: CheckedWheel, platform: str, machines: Mapping[str, _Machine]
) -> Iterator[Finding]:
    """Report each binary that does not fit one platform tag. `machines` says what each is for.

    Some packages carry binaries for several machines and choose among them, so a spare one only
    gives a warning.
    """
    tagged_machine = _find_machine_of_tag(platform)
    if not tagged_machine:
        return
    fitting = {name for name, machine in machines.items() if tagged_machine.matches(machine)}
    fitting_modules = {_strip_suffixes(name) for name in fitting}
    kinds = {(machine.system, machine.architecture) for machine in machines.values()}

    for name, machine in machines.items():
        if name in fitting:
            continue
        if fitting:
            # An extension is spare only if another build of the same module fits.
            is_spare = name not in wheel.extensions or _strip_suffixes(name) in fitting_modules
        else:
            is_spare = platform == "any" and len(kinds) > 1
        message = (
            f"{name} is for {machine}, but the wheel is tagged {platform}. "
            "Tag the wheel for that platform, or build the binary for this one."
        )
        yield Finding(BINARY_PLATFORM, message, WARNING if is_spare else ERROR)


def _find_machine_of_binary(member: Member) -> _Machine | None:
    """Return the machine that a library or program runs on, or None for any other member."""
    if not _is_code(member):
        return None
    binary = member.dynamic
    if not binary:
        system = OTHER_SYSTEMS.get(member.format)
        return _Machine(system) if system else None
    if binary.os_abi not in _LINUX_OS_ABIS:
        return _Machine("another Unix", binary.cpu)
    if "libc.so.6" in binary.needed:
        return _Machine("Linux", binary.cpu, "glibc")
    if any(is_musl(library) for library in binary.needed):
        return _Machine("Linux", binary.cpu, "musl")
    return _Machine("Linux", binary.cpu)


def _find_machine_of_tag(platform: str) -> _Machine | None:
    """Return the machine that a platform tag names, or None if its system is not known."""
    policy = policy_of(platform)
    if policy:
        # Every 32-bit ARM binary is read as armv7l, so a tag such as armv6l must be too.
        architecture = re.sub(r"armv\dl", "armv7l", policy.cpu)
        return _Machine("Linux", architecture, _LIBC_BY_TAG_FAMILY.get(policy.family))
    for prefix, system in _SYSTEM_BY_TAG_PREFIX.items():
        if platform.startswith(prefix):
            return _Machine(system)
    return None


def _strip_suffixes(member: str) -> str:
    """Return the path that all builds of one module share: demo/_c for demo/_c.abi3.so."""
    directory, file_name = posixpath.split(member)
    stem = file_name.partition(".")[0]
    return f"{directory}/{stem}"


def _check_pythons(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report extensions of which a Python that takes the wheel finds no build for itself."""
    abis = {name: _find_abi_in_name(name) for name in wheel.extensions}
    tags_by_python = {(tag.interpreter, tag.abi): tag for tag in wheel.file.tags}
    for tag in tags_by_python.values():
        importable = {_strip_suffixes(name) for name in abis if _can_import(tag, abis[name])}
        for name, abi in abis.items():
            if _strip_suffixes(name) not in importable:
                yield _report_wrong_python(name, abi, tag)


def _find_abi_in_name(extension: str) -> str | None:
    """Return the ABI in an extension's file name, such as cp314t or abi3, or None without one."""
    suffix = _EXTENSION_SUFFIX.search(extension)
    if not suffix:
        return None
    return suffix["stable"] or f"cp{suffix['cpython']}"


def _can_import(tag: Tag, abi: str | None) -> bool:
    """Return whether every Python that takes the tag finds an extension named for that ABI."""
    if tag.abi == "none":
        pythons = PythonRange.of(tag)
        # A tag such as py3-none is for more Pythons than one extension can serve.
        if not pythons or pythons.is_open_ended:
            return False
        return abi in (None, "abi3", tag.interpreter)
    if abi == "abi3":
        return not any(python.is_free_threaded for python in versions_for([tag]))
    return abi in (None, "abi3t", tag.abi)


def _report_wrong_python(extension: str, abi: str | None, tag: Tag) -> Finding:
    """Return the finding for an extension, named for `abi`, that does not fit the wheel's tag."""
    if abi is None:
        built_for = "one Python"
    elif abi == "abi3":
        built_for = "the stable ABI"
    else:
        built_for = abi
    message = (
        f"{extension} is an extension for {built_for}, but the wheel is tagged "
        f"{tag.interpreter}-{tag.abi}. Tag the wheel for that, or build the extension for this tag."
    )
    # Without a version in its name, it may well load in every Python, or through ctypes.
    may_still_load = tag.abi == "none" and abi in (None, "abi3", "abi3t")
    return Finding(BINARY_PYTHON, message, WARNING if may_still_load else ERROR)


def _check_stable_abi(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report libraries in an abi3 wheel that use more than the stable ABI of its oldest Python."""
    oldest = _find_oldest_abi3_python(wheel.file.tags)
    if not oldest:
        return
    stable_since = _load_stable_symbols()
    linked_libraries: set[str] = set()
    for binary in wheel.binaries.values():
        linked_libraries.update(binary.needed)

    for name, binary in wheel.binaries.items():
        if binary.is_program:
            continue
        unstable = []
        for symbol in _list_python_imports(binary, wheel.binaries):
            if symbol not in stable_since:
                unstable.append(symbol)
            elif stable_since[symbol] > oldest:
                unstable.append(f"{symbol} (since {stable_since[symbol]})")
        if unstable:
            message = (
                f"{name} uses {some(unstable)}, outside the stable ABI of Python "
                f"{oldest}. Do without, raise abi3, or build a wheel for each Python."
            )
            is_loaded = name in wheel.extensions or posixpath.basename(name) in linked_libraries
            yield Finding(STABLE_ABI, message, ERROR if is_loaded else WARNING)


def _find_oldest_abi3_python(tags: Tags) -> PythonVersion | None:
    """Return the oldest Python that a tag such as cp311-abi3 names, or None without such a tag."""
    versions = []
    for tag in tags:
        pythons = PythonRange.of(tag)
        if not pythons or pythons.implementation != "cp" or pythons.abi != "abi3":
            continue
        if pythons.oldest.minor > 0:  # cp3 names no version.
            versions.append(pythons.oldest)
    return min(versions, default=None)


def _list_python_imports(binary: Binary, all_binaries: Mapping[str, Binary]) -> list[str]:
    """Return the sorted symbols that a binary must get from Python, since the wheel lacks them."""
    symbols = set()
    for symbol in binary.imports:
        if symbol.is_weak or not _PYTHON_API_SYMBOL.match(symbol.name):
            continue
        if not any(symbol.name in other.exports for other in all_binaries.values()):
            symbols.add(symbol.name)
    return sorted(symbols)


def _load_stable_symbols() -> dict[str, PythonVersion]:
    """Return each symbol of the stable ABI, with the version of Python that added it."""
    from abi3info import DATAS, FUNCTIONS

    stable_since = {}
    for symbol, function in FUNCTIONS.items():
        stable_since[symbol.name] = PythonVersion(function.added.minor)
    for symbol, variable in DATAS.items():
        stable_since[symbol.name] = PythonVersion(variable.added.minor)
    return stable_since
