"""Checks what a wheel's binaries ask of the user's machine."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from wheelkiln.audit.rules.checked import CheckedWheel, is_bundled
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, Rule, some
from wheelkiln.binary.model import Binary
from wheelkiln.wheel import native
from wheelkiln.wheel.policies import Policy, policy_of

PLATFORM_POLICY = Rule("platform-policy")
EXECUTABLE_STACK = Rule("executable-stack")
PAGE_SIZE = Rule("page-size")
RPATH = Rule("run-path")
CPU_LEVEL = Rule("processor-level")
NATIVE_GPUS = Rule("native-gpus")

# The flag -Wl,-z,execstack in any of its spellings, but not noexecstack.
_EXECSTACK_FLAG = re.compile(r"(^|,|-z)execstack\b")
# An rpath that starts at the binary, or is one of the system's own library directories.
_HARMLESS_RPATH = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}|(/usr)?/lib(64)?(/[\w-]+-gnu)?/?$")
# An empty or relative rpath starts at the current directory. The others are temporary directories.
_ANYONE_CAN_WRITE = re.compile(r"$|[^/]|(/var)?/tmp(/|$)|/dev/shm(/|$)")
# A name such as liba_avx2.so shows that the package has several builds, and chooses among them.
_ONE_OF_SEVERAL_BUILDS = re.compile(r"avx|sse\d|hwcaps|x86.64.v\d", re.IGNORECASE)
# Current distributions require x86-64-v2 themselves.
_COMMON_X86_LEVEL = 2
# The largest pages that common kernels have, on the architectures where those exceed 4 KiB.
_LARGEST_KERNEL_PAGE = {
    "aarch64": 64 << 10,
    "ppc64": 64 << 10,
    "ppc64le": 64 << 10,
    "loongarch64": 16 << 10,
}


def check(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report what a binary needs of the system's libraries, kernel, directories, CPU and GPU."""
    yield from _check_platform_policy(wheel)
    yield from _check_executable_stacks(wheel)
    yield from _check_page_sizes(wheel)
    yield from _check_rpaths(wheel)
    yield from _check_cpu_levels(wheel)
    yield from _check_native_gpus(wheel)


def _check_platform_policy(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report binaries that need more of the system's libraries than a Linux tag promises."""
    policies = {}
    for tag in wheel.file.tags:
        tag_policy = policy_of(tag.platform)
        if tag_policy:
            policies[tag.platform] = tag_policy
    oldest_first = sorted(policies, key=lambda platform: policies[platform].libc)
    own_libraries = {posixpath.basename(name) for name in wheel.binaries}

    for name, binary in wheel.binaries.items():
        for platform in oldest_first:
            policy = policies[platform]
            if policy.cpu != binary.cpu:
                continue
            violations = _list_policy_violations(policy, binary, own_libraries)
            if not violations:
                continue
            message = (
                f"{name} needs {some(violations)}, which {platform} does not promise. Build with "
                "an older toolchain (`wheelkiln toolchain list`), or with manylinux: auto."
            )
            severity = WARNING if _is_optional_backend(wheel, name, policy) else ERROR
            yield Finding(PLATFORM_POLICY, message, severity)
            break  # A newer tag would add nothing.


def _list_policy_violations(policy: Policy, binary: Binary, own_libraries: Set[str]) -> list[str]:
    """Return the symbol versions and symbols that the binary needs, and the policy lacks.

    Each is a phrase such as "GLIBC_2.25 of libc.so.6 (for getrandom)". `own_libraries` has the file
    names of the wheel's binaries, which the policy does not limit.
    """
    violations = []
    for library in binary.needed:
        if library not in policy.libraries or library in own_libraries:
            continue
        needed_versions = binary.versions_needed.get(library, ())
        too_new = [version for version in needed_versions if not policy.allows(version)]
        if too_new:
            newest = max(too_new, key=_extract_numbers)
            violations.append(_describe_version(binary, library, newest))

        forbidden_symbols = policy.forbidden.get(library, ())
        for symbol in binary.imports:
            if symbol.name in forbidden_symbols and not symbol.is_weak:
                violations.append(f"{symbol.name} of {library}")
    return violations


def _extract_numbers(symbol_version: str) -> list[int]:
    """Return the numbers in a symbol version, to sort by: [2, 25] for GLIBC_2.25."""
    return [int(number) for number in re.findall(r"\d{1,9}", symbol_version)]


def _describe_version(binary: Binary, library: str, version: str) -> str:
    """Return a phrase for a library's symbol version, with a symbol that makes `binary` need it."""
    for symbol in binary.imports:
        if symbol.version == version and symbol.name:
            return f"{version} of {library} (for {symbol.name})"
    return f"{version} of {library}"


def _is_optional_backend(wheel: CheckedWheel, member: str, policy: Policy) -> bool:
    """Return whether a library in somebody else's wheel is one of several optional back ends.

    It is if nothing links it, and it needs a runtime that neither the wheel nor the system has.
    """
    if wheel.expected.is_own or member in wheel.extensions or len(wheel.binaries) == 1:
        return False
    file_name = posixpath.basename(member)
    if any(file_name in binary.needed for binary in wheel.binaries.values()):
        return False
    own_libraries = {posixpath.basename(name) for name in wheel.binaries}
    external_libraries = set(wheel.binaries[member].needed) - own_libraries
    return not all(policy.provides(library) for library in external_libraries)


def _check_executable_stacks(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report libraries that ask for an executable stack. Only warn if the link flags ask for it."""
    is_meant = any(_EXECSTACK_FLAG.search(flag) for flag in wheel.expected.link_flags)
    for name, binary in wheel.binaries.items():
        # A program gets its stack from the kernel, which still allows an executable one.
        if binary.has_executable_stack and not binary.is_program:
            message = (
                f"{name} asks for an executable stack, so glibc 2.41 and later refuse to load it. "
                "Link it with -Wl,-z,noexecstack."
            )
            yield Finding(EXECUTABLE_STACK, message, WARNING if is_meant else ERROR)


def _check_page_sizes(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report binaries that are aligned for smaller pages than some kernels of their CPU have.

    They work on the other kernels, so this is an error only in the project's own wheel.
    """
    for name, binary in wheel.binaries.items():
        kernel_page = _LARGEST_KERNEL_PAGE.get(binary.cpu, 0)
        if 0 < binary.largest_page < kernel_page:
            message = (
                f"{name} is aligned for pages of {binary.largest_page / 1024:g} KiB, but some "
                f"{binary.cpu} kernels have pages of {kernel_page >> 10} KiB, where it may not "
                f"load. Link it with -Wl,-z,max-page-size={kernel_page}, or ask its vendor to."
            )
            yield Finding(PAGE_SIZE, message, ERROR if wheel.expected.is_own else WARNING)


def _check_rpaths(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report rpaths that lead out of the wheel, with one finding for binaries that share them.

    Most are dead ends, which give a warning. One that other people can fill with libraries is an
    error in the project's own wheel, unless its link flags ask for that directory.
    """
    members_by_directories = defaultdict(list)
    for name, binary in wheel.binaries.items():
        if not any(binary.rpaths):  # The loader ignores a wholly empty list.
            continue
        directories = tuple(path for path in binary.rpaths if not _HARMLESS_RPATH.match(path))
        if directories:
            members_by_directories[directories].append(name)

    words_in_flags = set()
    for flag in wheel.expected.link_flags:
        words_in_flags.update(re.split("[,:=]", flag))

    for directories, members in members_by_directories.items():
        unintended = set(directories) - words_in_flags
        is_unsafe = any(_ANYONE_CAN_WRITE.match(directory) for directory in unintended)
        verb = "looks" if len(members) == 1 else "look"
        shown = [directory or "." for directory in directories]
        message = (
            f"{some(members)} {verb} for libraries in {some(shown)}, outside the wheel. "
            "Link with rpaths that start with $ORIGIN."
        )
        yield Finding(RPATH, message, ERROR if is_unsafe and wheel.expected.is_own else WARNING)


def _check_cpu_levels(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report binaries that need more than the baseline CPU, which no tag can say.

    A level that the project names is a choice, but -march=native never is.
    """
    has_native_binary = False
    for name, binary in wheel.binaries.items():
        cpu_flags = binary.cpu_flags
        if not cpu_flags and not is_bundled(name):
            cpu_flags = wheel.expected.backend_cpu_flags
        native_flags = [flag for flag in cpu_flags if native.is_for_own_cpu(flag)]
        if native_flags:
            has_native_binary = True
            yield _report_native_flag(name, binary.cpu, native_flags[0])
        elif binary.x86_level > 1:
            yield _report_x86_level(name, binary.x86_level, cpu_flags)

    listed = list(filter(native.is_for_own_cpu, native.read_native_flags(wheel.file)))
    if listed and wheel.binaries and not has_native_binary:
        cpu = next(iter(wheel.binaries.values())).cpu
        yield _report_native_flag("Code that CMake or another backend built", cpu, listed[0])


def _check_native_gpus(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report a wheel whose GPU code is for whichever GPUs the build machine had."""
    listed = list(filter(native.is_for_own_gpus, native.read_native_flags(wheel.file)))
    if listed:
        message = (
            f"It was compiled for the build machine's GPUs, by {listed[0]} or `native` among its "
            "capabilities. List your users' GPUs in cuda.capabilities or rocm.targets instead."
        )
        yield Finding(NATIVE_GPUS, message)


def _report_native_flag(subject: str, cpu: str, flag: str) -> Finding:
    """Return the error for code that was compiled with a flag such as -march=native."""
    example_level = "x86-64-v3" if cpu == "x86_64" else "armv8.2-a"
    message = (
        f"{subject} was compiled with {flag}, for the build machine's processor, but "
        f"the wheel is tagged for every {cpu} processor. Remove the flag, or name "
        f"the level that you require, as in -march={example_level}."
    )
    return Finding(CPU_LEVEL, message)


def _report_x86_level(member: str, level: int, cpu_flags: Sequence[str]) -> Finding:
    """Return the finding for a binary that needs x86-64-v`level`: a warning, if that is meant."""
    level_name = f"x86-64-v{level}"
    if cpu_flags:
        hint = "Tell your users, or choose the code at run time."
    else:
        hint = f"Compile it for x86-64, or require that level with -march={level_name} in copts."
    message = (
        f"{member} needs an {level_name} processor, but the wheel is tagged for every x86_64 "
        f"one. {hint}"
    )
    is_meant = cpu_flags or level == _COMMON_X86_LEVEL or _ONE_OF_SEVERAL_BUILDS.search(member)
    return Finding(CPU_LEVEL, message, WARNING if is_meant else ERROR)
