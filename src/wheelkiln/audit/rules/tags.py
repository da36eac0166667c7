"""Holds a wheel's binaries against the system, the processor and the Python that its tags name."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.tags import Tag

from wheelkiln.audit.breakdown import Member
from wheelkiln.audit.rules.checked import Checked
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, some
from wheelkiln.wheel.policies import is_musl, policy_of

_LIBRARY = re.compile(r"\.(so(\.[\d.]+)?|dylib|dll|pyd)$")
_PROGRAM = re.compile(r"(\.bin|(^|/)[^./]+)$")
_SUFFIX = re.compile(r"\.(?:cpython-(\d+[a-z]*)(?:-[\w-]+)?|(abi3t?))\.so$")
_SYSTEMS = {"pe": "Windows", "a macOS binary": "macOS"}


class _Machine(NamedTuple):
    """An empty part fits any."""

    system: str
    cpu: str = ""
    libc: str = ""

    def runs(self, other: "_Machine") -> bool:
        return all(a == b or not (a and b) for a, b in zip(self, other, strict=True))

    def __str__(self) -> str:
        return f"{self.cpu} {self.system}{f' with {self.libc}' * bool(self.libc)}".strip()


def damage_findings(wheel: Checked) -> Iterator[Finding]:
    for member in wheel.breakdown.members:
        fault = member.unloadable
        if not member.format and _SUFFIX.search(member.name):
            fault = "is named like an extension, but is empty or text"
        if fault:
            message = f"{member.name} {fault}. Build it again, or leave it out."
            yield Finding("damaged-binary", message, ERROR if _is_code(member) else WARNING)


def platform_findings(wheel: Checked) -> Iterator[Finding]:
    """Some packages carry binaries for several machines, and choose among them."""
    machines = {m.name: found for m in wheel.breakdown.members if (found := _machine_of(m))}
    for platform in dict.fromkeys(tag.platform for tag in wheel.tags):
        if not (tagged := _tagged_machine(platform)):
            continue
        fitting = {name for name, machine in machines.items() if tagged.runs(machine)}
        served = {_module_path(name) for name in fitting}
        has_choice = bool(fitting) or (
            platform == "any" and len({machine[:2] for machine in machines.values()}) > 1
        )
        for name in (name for name in machines if name not in fitting):
            is_lost = name in wheel.extensions and _module_path(name) not in served
            yield Finding(
                "binary-platform",
                f"{name} is for {machines[name]}, but the wheel is tagged {platform}. "
                "Tag the wheel for that platform, or build the binary for this one.",
                WARNING if has_choice and not (is_lost and fitting) else ERROR,
            )


def python_findings(wheel: Checked) -> Iterator[Finding]:
    abis = {name: _abi_of(name) for name in wheel.extensions}
    for tag in {(tag.interpreter, tag.abi): tag for tag in wheel.tags}.values():
        served = {_module_path(name) for name, abi in abis.items() if _imports(tag, abi)}
        for name in (name for name in abis if _module_path(name) not in served):
            abi, said = abis[name], f"{tag.interpreter}-{tag.abi}"
            kind = {"": "one Python", "abi3": "the stable ABI"}.get(abi, abi)
            # Without a version in its name, it may well load in every Python, or through ctypes.
            is_doubtful = tag.abi == "none" and not abi.startswith("cp")
            yield Finding(
                "binary-python",
                f"{name} is an extension for {kind}, but the wheel is tagged {said}. "
                "Tag the wheel for that, or build the extension for this tag.",
                WARNING if is_doubtful else ERROR,
            )


def stable_abi_findings(wheel: Checked) -> Iterator[Finding]:
    oldest = (re.fullmatch(r"cp3(\d+)", t.interpreter) for t in wheel.tags if t.abi == "abi3")
    if not (minor := min((int(found[1]) for found in oldest if found), default=0)):
        return
    binaries, added = wheel.breakdown.binaries, _stable_symbols()
    needed = {library for binary in binaries.values() for library in binary.needed}
    for name, binary in binaries.items():
        outside = {
            symbol: f"{symbol} (since 3.{added[symbol]})" if symbol in added else symbol
            for symbol in sorted(each.name for each in binary.imports if not each.is_weak)
            if re.match("_?Py[A-Z_]", symbol)
            and added.get(symbol, minor + 1) > minor
            and not any(symbol in other.exports for other in binaries.values())
        }
        if outside and not binary.is_program:
            is_loaded = name in wheel.extensions or posixpath.basename(name) in needed
            yield Finding(
                "stable-abi",
                f"{name} uses {some([*outside.values()])}, outside the stable ABI of Python "
                f"3.{minor}. Do without, raise abi3, or build a wheel for each Python.",
                ERROR if is_loaded else WARNING,
            )


def _stable_symbols() -> Mapping[str, int]:
    """With the minor version of Python that added each."""
    from abi3info import DATAS, FUNCTIONS

    functions = {symbol.name: item.added.minor for symbol, item in FUNCTIONS.items()}
    return functions | {symbol.name: item.added.minor for symbol, item in DATAS.items()}


def _is_code(member: Member) -> bool:
    """By its name. Others are data to the package, such as firmware or a test's input."""
    is_program = member.format == "elf" and _PROGRAM.search(member.name)
    return bool(is_program or _LIBRARY.search(member.name))


def _machine_of(member: Member) -> _Machine | None:
    if not _is_code(member):
        return None
    if not (binary := member.dynamic):
        return _Machine(_SYSTEMS[member.format]) if member.format in _SYSTEMS else None
    if binary.os_abi not in (0, 3):
        return _Machine("another Unix", binary.cpu)
    libc = "glibc" if "libc.so.6" in binary.needed else "musl" * any(map(is_musl, binary.needed))
    return _Machine("Linux", binary.cpu, libc)


def _tagged_machine(platform: str) -> _Machine | None:
    if policy := policy_of(platform):
        libc = {"manylinux": "glibc", "musllinux": "musl"}.get(policy.family, "")
        return _Machine("Linux", re.sub(r"armv\dl", "armv7l", policy.cpu), libc)
    systems = {"any": "any", "win": "Windows", "macosx": "macOS"}
    return next((_Machine(s) for start, s in systems.items() if platform.startswith(start)), None)


def _module_path(member: str) -> str:
    directory, name = posixpath.split(member)
    return f"{directory}/{name.partition('.')[0]}"


def _abi_of(extension: str) -> str:
    found = _SUFFIX.search(extension)
    return (found[2] or f"cp{found[1]}") if found else ""


def _imports(tag: Tag, abi: str) -> bool:
    """Whether each Python that takes the tag finds an extension with that suffix."""
    if tag.abi == "none":
        return not tag.interpreter.startswith("py") and abi in ("", "abi3", tag.interpreter)
    if abi.startswith("abi3"):
        return abi == "abi3t" or not tag.abi.endswith("t")
    return abi in ("", tag.abi)
