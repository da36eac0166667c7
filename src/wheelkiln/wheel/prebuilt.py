"""Decides the tags of a wheel whose binaries came with the sources, and were not built."""

import re
from collections.abc import Mapping
from pathlib import Path

from wheelkiln.binary import formats
from wheelkiln.errors import ConfigError, listing
from wheelkiln.platforms import Platform
from wheelkiln.python import PythonVersion
from wheelkiln.wheel import tags
from wheelkiln.wheel.members import opened

# Only files with a library's name or a program's are opened: .so, .so.1.2, .bin, or no suffix.
_MAY_BE_BINARY = re.compile(r"(\.so(\.[\d.]+)?|\.bin|(^|/)[^./]+)$")
# The ending of an extension module: .cpython-314t-x86_64-linux-gnu.so or .abi3.so.
_EXTENSION_SUFFIX = re.compile(r"\.(?:cpython-(?P<version>\d+t?)-[\w-]+|abi3)\.so$")


def tags_for(
    files: Mapping[str, Path], wanted: Platform, abi: str, abi3: PythonVersion | None
) -> tags.Tags:
    """Return the tags that the binaries among `files` need, or the pure tag if there are none.

    `files` goes by the names in the wheel. `wanted`, `abi` and `abi3` describe this build, and
    they decide where there are binaries for several architectures or Pythons.
    """
    architectures = _read_architectures(files)
    if not architectures:
        return tags.PURE
    platform = Platform(_choose_one(architectures, preferred=wanted.cpu))

    abis = {}
    has_abi3_extension = False
    for name in architectures:
        suffix = _EXTENSION_SUFFIX.search(name)
        if suffix and suffix["version"]:
            abis[name] = f"cp{suffix['version']}"
        elif suffix:
            has_abi3_extension = True
    if abis:
        return tags.for_extensions(platform, _choose_one(abis, preferred=abi), None)
    if has_abi3_extension:
        return tags.for_extensions(platform, abi, abi3 or PythonVersion.from_abi(abi))
    return tags.for_libraries(platform)


def _read_architectures(files: Mapping[str, Path]) -> dict[str, str]:
    """Return the architecture of each library and program among `files`, by its name."""
    architectures = {}
    for name, path in files.items():
        if not _MAY_BE_BINARY.search(name):
            continue
        with opened(path) as content:
            architecture = formats.architecture_of(content.stream)
        if architecture:
            architectures[name] = architecture
    return architectures


def _choose_one(kind_by_file: Mapping[str, str], preferred: str) -> str:
    """Return the one architecture or ABI to tag the wheel with, given that of each file.

    It is `preferred` if any file has that. Otherwise all must agree, or ConfigError is raised.
    """
    kinds = set(kind_by_file.values())
    if preferred in kinds:
        return preferred
    if len(kinds) > 1:
        files = listing(f"{name} is for {kind}" for name, kind in kind_by_file.items())
        raise ConfigError(f"no one tag fits the packages: {files}.", "Exclude all but one kind.")
    return kinds.pop()
