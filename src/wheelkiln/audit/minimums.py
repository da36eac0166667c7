"""Finds the least that a machine must have for a wheel: its system, Python, CPU and GPU stack."""

import re
from collections.abc import Collection

from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.loading import providers, requirements, systems
from wheelkiln.audit.loading.otherloaders import as_on_linux
from wheelkiln.audit.loading.packages import Package
from wheelkiln.binary import stringabi
from wheelkiln.binary.model import LINUX, MACOS, WINDOWS, Binary
from wheelkiln.gpu.nvidia import drivers
from wheelkiln.toolchain.hosts.compilers import dotted, parse_version
from wheelkiln.wheel.policies import Policy

# The key of the minimum for each prefix of the system's symbol versions.
_KEYS_BY_VERSION_PREFIX = {"GLIBC": "glibc", "GLIBCXX": "libstdc++", "CXXABI": "cxxabi"}
# Symbol versions without a number, and the release that added each.
_NAMED_VERSIONS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}


def find_minimums(wheel: Package, breakdown: Breakdown, policy: Policy) -> dict[str, str]:
    """Return the least that a machine must have: system libraries, Python, CPU and GPU stack."""
    binaries = systems.with_binaries_for(breakdown, LINUX).binaries.values()
    minimums = _find_system_minimums(binaries, policy)
    for system in (WINDOWS, MACOS):
        minimums |= _find_other_system_minimums(wheel, breakdown, system)

    string_abi = _find_string_abi(binaries, policy)
    if string_abi:
        minimums["string_abi"] = string_abi

    python = requirements.find_oldest_python(wheel)
    if python:
        minimums["python"] = python.number

    x86_levels = [binary.x86_level for binary in binaries if binary.cpu == "x86_64"]
    if x86_levels:
        level = max(x86_levels)
        minimums["cpu_level"] = f"x86-64-v{level}" if level > 1 else "x86-64"
    return minimums | _find_gpu_minimums(breakdown)


def _find_system_minimums(binaries: Collection[Binary], policy: Policy) -> dict[str, str]:
    """Return the newest symbol version that any binary needs of glibc and of libstdc++."""
    needed_versions: set[str] = set()
    for binary in binaries:
        for library, versions in binary.versions_needed.items():
            if policy.provides(library):
                needed_versions.update(_NAMED_VERSIONS.get(name, name) for name in versions)

    minimums = {}
    for prefix, key in _KEYS_BY_VERSION_PREFIX.items():
        numbered = [version for version in needed_versions if re.match(rf"{prefix}_\d", version)]
        if numbered:
            newest = max(parse_version(version) for version in numbered)
            minimums[key] = dotted(newest)
    return minimums


def _find_other_system_minimums(
    wheel: Package, breakdown: Breakdown, system: str
) -> dict[str, str]:
    """Return the version of Windows or macOS that the binaries ask for, and their architectures."""
    binaries = systems.with_binaries_for(breakdown, system).binaries
    architectures = systems.list_judged_architectures(wheel.tags, system, binaries)
    versions = []
    for binary in binaries.values():
        for built in filter(None, map(binary.slice_for, architectures)):
            # That a universal binary asks for 11.0 on arm64 shuts out no machine.
            is_universal = system == MACOS and len(architectures) > 1
            if is_universal and built.oldest_system <= systems.first_macos_for(built.cpu):
                continue
            if built.oldest_system:
                versions.append(built.oldest_system)

    minimums = {}
    if versions:
        minimums[system.lower()] = dotted(max(versions))
    if architectures:
        minimums["architecture"] = " or ".join(architectures)
    return minimums


def _find_string_abi(binaries: Collection[Binary], policy: Policy) -> str | None:
    """Return the string ABI that the C++ libraries of other packages must have, if it shows."""
    imported = set()
    for binary in binaries:
        for symbol in binary.imports:
            if not symbol.is_weak and not policy.provides(symbol.library):
                imported.add(symbol.name)
    for binary in binaries:
        imported -= binary.exports.keys()
    return stringabi.string_abi_of(imported)


def _find_gpu_minimums(breakdown: Breakdown) -> dict[str, str]:
    """Return the NVIDIA driver, the ROCm and the AMD targets that the wheel needs, if any."""
    # Both the GPU code and the CUDA libraries that are linked can ask for a newer driver.
    driver_branches = [breakdown.oldest_driver]
    rocm_majors = set()
    for binary in breakdown.binaries.values():
        libraries = binary.needed if binary.system == LINUX else map(as_on_linux, binary.needed)
        for library in libraries:
            cuda_major = providers.cuda_major_of(library)
            if cuda_major:
                driver_branches.append(drivers.for_cuda_major(cuda_major))
            rocm_major = providers.rocm_major_of(library)
            if rocm_major is not None:
                rocm_majors.add(str(rocm_major))

    minimums = {}
    known_branches = [branch for branch in driver_branches if branch]
    if known_branches:
        minimums["driver"] = str(max(known_branches))
    if rocm_majors:
        minimums["rocm"] = " or ".join(sorted(rocm_majors))
    if breakdown.target_ids:
        minimums["amd_targets"] = ", ".join(breakdown.target_ids)
    return minimums
