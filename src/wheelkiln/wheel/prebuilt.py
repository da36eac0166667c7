"""The tags that binaries ask for which came with the sources."""

import re
from collections.abc import Mapping
from pathlib import Path

from wheelkiln.binary.elf import ELF_MAGIC
from wheelkiln.errors import ConfigError, listing
from wheelkiln.platforms import Platform
from wheelkiln.python import PythonVersion
from wheelkiln.wheel import tags
from wheelkiln.wheel.members import opened

# Only these are opened: a library's name, or a program's.
_MAY_BE_BINARY = re.compile(r"(\.so(\.[\d.]+)?|\.bin|(^|/)[^./]+)$")
_EXTENSION = re.compile(r"\.(?:cpython-(\d+t?)-[\w-]+|abi3)\.so$")


def tags_for(
    files: Mapping[str, Path], wanted: Platform, abi: str, abi3: PythonVersion | None
) -> tags.Tags:
    """Of binaries for several processors or Pythons, the build's own decide."""
    cpus = {
        name: cpu for name in filter(_MAY_BE_BINARY.search, files) if (cpu := _cpu(files[name]))
    }
    if not cpus:
        return tags.PURE
    platform = Platform(_one_of(cpus, wanted.cpu))
    extensions = {name: found for name in cpus if (found := _EXTENSION.search(name))}
    if abis := {name: f"cp{found[1]}" for name, found in extensions.items() if found[1]}:
        return tags.for_extensions(platform, _one_of(abis, abi), None)
    if extensions:
        return tags.for_extensions(platform, abi, abi3 or PythonVersion.from_abi(abi))
    return tags.for_libraries(platform)


def _one_of(by_file: Mapping[str, str], preferred: str) -> str:
    kinds = set(by_file.values())
    if preferred in kinds:
        return preferred
    if len(kinds) > 1:
        found = listing(f"{name} is for {kind}" for name, kind in by_file.items())
        raise ConfigError(f"no one tag fits the packages: {found}.", "Exclude all but one kind.")
    return kinds.pop()


def _cpu(path: Path) -> str | None:
    with opened(path) as content:
        if content.stream.read(len(ELF_MAGIC)) != ELF_MAGIC:
            return None
        from wheelkiln.binary.dynamic import cpu_of

        return cpu_of(content.stream)
