"""Rules for what a wheel's binaries ask of the user's machine."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Set

from wheelkiln.audit.rules.checked import Checked
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, some
from wheelkiln.binary.dynamic import Dynamic
from wheelkiln.wheel.policies import Policy, policy_of

_FROM_THE_WHEEL_OR_SYSTEM = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}|(/usr)?/lib(64)?(/[\w-]+-gnu)?/?$")
_ANYONE_CAN_WRITE = re.compile(r"$|[^/]|(/var)?/tmp(/|$)|/dev/shm(/|$)")
_ONE_OF_SEVERAL_BUILDS = re.compile(r"avx|sse\d|hwcaps|x86.64.v\d", re.IGNORECASE)


def policy_findings(wheel: Checked) -> Iterator[Finding]:
    binaries = wheel.breakdown.binaries
    bundled = set(map(posixpath.basename, binaries))
    policies = {tag.platform: p for tag in wheel.tags if (p := policy_of(tag.platform))}
    for name, binary in binaries.items():
        # The oldest tag says it all.
        for platform, policy in sorted(policies.items(), key=lambda item: item[1].libc):
            if policy.cpu == binary.cpu and (beyond := list(_beyond(policy, binary, bundled))):
                yield Finding(
                    "platform-policy",
                    f"{name} needs {some(beyond)}, which {platform} does not promise. Build with "
                    "an older toolchain (`wheelkiln toolchain list`), or with manylinux: auto.",
                    WARNING if _is_optional(wheel, name, policy) else ERROR,
                )
                break


def _beyond(policy: Policy, binary: Dynamic, bundled: Set[str]) -> Iterator[str]:
    for library in (name for name in binary.needed if name in policy.libraries - bundled):
        too_new = [v for v in binary.versions_needed.get(library, ()) if not policy.allows(v)]
        if too_new:
            newest = max(too_new, key=lambda text: list(map(int, re.findall(r"\d{1,9}", text))))
            user = next((s.name for s in binary.imports if s.version == newest), "")
            yield f"{newest} of {library}{f' (for {user})' * bool(user)}"
        forbidden = policy.forbidden.get(library, ())
        used = (s.name for s in binary.imports if s.name in forbidden and not s.is_weak)
        yield from (f"{name} of {library}" for name in used)


def _is_optional(wheel: Checked, name: str, policy: Policy) -> bool:
    """One of several back ends: nothing links it, and it needs a runtime that few machines have."""
    binaries, file_name = wheel.breakdown.binaries, posixpath.basename(name)
    if wheel.expected.is_own or name in wheel.extensions or len(binaries) == 1:
        return False
    outside = set(binaries[name].needed) - set(map(posixpath.basename, binaries))
    is_linked = any(file_name in binary.needed for binary in binaries.values())
    return not is_linked and not all(map(policy.provides, outside))


def stack_findings(wheel: Checked) -> Iterator[Finding]:
    """A program gets its stack from the kernel, which still allows it."""
    is_asked = any(re.search(r"(^|,|-z)execstack\b", flag) for flag in wheel.expected.link_flags)
    for name, binary in wheel.breakdown.binaries.items():
        if binary.has_executable_stack and not binary.is_program:
            yield Finding(
                "executable-stack",
                f"{name} asks for an executable stack, so glibc 2.41 and later refuse to load it. "
                "Link it with -Wl,-z,noexecstack.",
                WARNING if is_asked else ERROR,
            )


def rpath_findings(wheel: Checked) -> Iterator[Finding]:
    """Most are dead ends. One that others can fill with libraries is the project's to mend."""
    expected = wheel.expected
    asked = {word for flag in expected.link_flags for word in re.split("[,:=]", flag)}
    members = defaultdict(list)
    for name, binary in wheel.breakdown.binaries.items():
        directories = tuple(f for f in binary.rpaths if not _FROM_THE_WHEEL_OR_SYSTEM.match(f))
        if directories and any(binary.rpaths):  # The loader ignores a wholly empty list.
            members[directories].append(name)
    for directories, names in members.items():
        is_open = any(_ANYONE_CAN_WRITE.match(f) for f in directories if f not in asked)
        yield Finding(
            "run-path",
            f"{some(names)} look{'s' * (len(names) == 1)} for libraries in "
            f"{some([f or '.' for f in directories])}, outside the wheel. "
            "Link with rpaths that start with $ORIGIN.",
            ERROR if is_open and expected.is_own else WARNING,
        )


def processor_findings(wheel: Checked) -> Iterator[Finding]:
    """No tag states a level. One that the project names is a choice, and `native` never is."""
    for name, binary in wheel.breakdown.binaries.items():
        is_bundled = name.partition("/")[0].endswith(".libs")
        flags = binary.cpu_flags or (() if is_bundled else wheel.expected.backend_cpu_flags)
        level = f"x86-64-v{binary.x86_level}"
        if native := [flag for flag in flags if flag.endswith("=native")]:
            baseline = "x86-64-v3" if binary.cpu == "x86_64" else "armv8.2-a"
            yield Finding(
                "processor-level",
                f"{name} was compiled with {native[0]}, for the build machine's processor, but "
                f"the wheel is tagged for every {binary.cpu} processor. Remove the flag, or name "
                f"the level that you require, as in -march={baseline}.",
            )
        elif binary.x86_level > 1:
            # Current distributions require the second level themselves.
            is_meant = flags or binary.x86_level == 2 or _ONE_OF_SEVERAL_BUILDS.search(name)
            way_out = f"Compile it for x86-64, or require that level with -march={level} in copts."
            yield Finding(
                "processor-level",
                f"{name} needs an {level} processor, but the wheel is tagged for every x86_64 "
                f"one. {'Tell your users, or choose the code at run time.' if flags else way_out}",
                WARNING if is_meant else ERROR,
            )
