"""Chooses the torch that a wheel is tested under: the one that it was built against."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelkiln import console
from wheelkiln.config import placeholders, settings
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.toolchain.hosts.compilers import parse_version, version_matches
from wheelkiln.toolchain.install.pip import Index
from wheelkiln.verify.contents import Contents


class TorchRelease(NamedTuple):
    """One release of torch, in the index that has it."""

    version: str
    source: Index

    @property
    def requirement(self) -> str:
        # == would also take the same release with a local version, such as +cpu.
        return f"torch==={self.version}"


def choose_torch(
    contents: Contents, cell: Cell, test_requirements: Sequence[str], python: Path, work: Path
) -> TorchRelease | None:
    """Return the torch to install for `python`, or None if pip may take any that the wheel allows.

    That is the one in the wheel's build record, unless `test_requirements` ask for another. `work`
    is a directory for temporary files.
    """
    if all(requirement.marker for requirement in _on_torch(contents.requirements)):
        return None  # The wheel does not require torch, or only under an extra.
    record = BuildRecord.read(contents.path)
    built_against = record.build_requires.get("torch", "") if record else ""
    setting = cell.settings[settings.TORCH_VERSION]
    if not built_against and not setting:
        return None

    index = _index_of_build(cell, record)
    location = cell.settings.location(settings.TORCH_INDEX) if index.url else None
    location = location or cell.settings.location(settings.TORCH_VERSION)
    available = index.versions_for(python, "torch", work, location)
    if built_against:
        # PyPI has a torch that calls itself 2.6.0+cu124 under the version 2.6.0.
        names = (built_against, built_against.partition("+")[0])
        fitting = [version for version in names if version in available]
    else:
        fitting = [version for version in available if _is_release(version, setting)]

    wanted = fitting[0] if fitting else built_against or setting
    for requirement in _on_torch(_parse(test_requirements)):
        if requirement.url or not requirement.specifier.contains(wanted, prereleases=True):
            return None
    if fitting:
        return TorchRelease(wanted, index)
    message = f"{index} has no torch {wanted} for this Python, and the wheel was built against it."
    if not setting:  # It was the installed one, which may have come from anywhere.
        console.warn(f"{message} It is tested under another.")
        return None
    hint = "Build the wheel again, or name another torch in verify.requires."
    raise ConfigError(message, hint, at=location)


def _index_of_build(cell: Cell, record: BuildRecord | None) -> Index:
    """Return the index that the build fetched torch from, with the CUDA that it had found."""
    if not cell.settings[settings.TORCH_VERSION]:
        return Index()
    # The record has the likes of "nvcc with CUDA 13.0".
    compiler = record.toolchain.get("cuda", "") if record else ""
    toolkit = parse_version(compiler.partition("with CUDA")[2])
    return Index(placeholders.filled(cell.settings, settings.TORCH_INDEX, toolkit))


def _is_release(version: str, setting: str) -> bool:
    """Return whether torch.version means this version, as 2.13 means 2.13.1+cpu."""
    return version == setting or version_matches(parse_version(Version(version).public), setting)


def _on_torch(requirements: Sequence[Requirement]) -> list[Requirement]:
    return [each for each in requirements if canonicalize_name(each.name) == "torch"]


def _parse(texts: Sequence[str]) -> list[Requirement]:
    """Return the texts that are requirements. pip also takes paths, and reports the rest."""
    requirements = []
    for text in texts:
        try:
            requirements.append(Requirement(text))
        except InvalidRequirement:
            continue
    return requirements
