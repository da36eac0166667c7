"""Chooses the torch or TensorFlow that a build is tested under: the one it was built against."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelkiln import console
from wheelkiln.audit.loading.frameworks import DISTRIBUTIONS
from wheelkiln.config import placeholders, settings
from wheelkiln.errors import ConfigError, Location
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.onewheel.members import VERSION_SETTINGS
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.platforms import machine_markers
from wheelkiln.python import applies
from wheelkiln.toolchain.hosts.compilers import parse_version, version_matches
from wheelkiln.toolchain.install.pip import Index
from wheelkiln.verify.contents import Contents
from wheelkiln.wheel.builds import TORCH, Release

# It returns the versions of a package that an index has for the test's Python, the newest first.
ListVersions = Callable[[Index, str, Location | None], list[str]]


class IndexedRelease(NamedTuple):
    """One release of a framework, in the index that has it."""

    distribution: str
    version: str
    source: Index

    @property
    def requirement(self) -> str:
        # == would also take the same release with a local version, such as +cpu.
        return f"{self.distribution}==={self.version}"


def requirements_for_tests(cell: Cell | None) -> Sequence[str]:
    """Return the project's `verify.requires`, which are installed beside the wheel's own."""
    return cell.project.verify.get("requires", ()) if cell else ()


def choose_release(
    framework: str,
    contents: Contents,
    cell: Cell | None,
    record: BuildRecord | None,
    list_versions: ListVersions,
) -> IndexedRelease | None:
    """Return the release of a framework to install, or None if pip may take any that is allowed.

    That is the one that the wheel lists for this build, or else the one in its record, unless
    `verify.requires` asks for another. `cell` and `record` are those of this build.
    """
    listed = contents.build.release_of(framework) if contents.build else None
    # Each of several builds can only be reached under its own release.
    one_of_several = listed if len(contents.builds) > 1 else None
    distribution = _find_required_name(framework, contents)
    if not distribution and one_of_several:
        distribution = one_of_several.distribution or framework
    if not distribution:
        return None
    recorded = record.build_requires.get(distribution, "") if record else ""
    built_against = listed.version if listed else recorded
    setting = cell.settings[VERSION_SETTINGS[framework]] if cell else ""
    if not built_against and not setting:
        return None

    index, location = _index_of_build(framework, cell, record)
    available = list_versions(index, distribution, location)
    fitting = _list_fitting(available, built_against, setting)
    if one_of_several:
        fitting = _rank_for_build(
            one_of_several, contents, fitting, available, is_exact=bool(setting)
        )

    wanted = fitting[0] if fitting else built_against or setting
    if _is_overruled(Release(framework, wanted), contents, cell):
        return None
    if fitting:
        return IndexedRelease(distribution, wanted, index)

    message = f"{index} has no {distribution} {wanted} for this Python"
    message += ", and the wheel was built against it."
    if one_of_several:
        raise ConfigError(
            message, "Use an index that has it, or build the wheel again.", at=location
        )
    if not setting:  # It was the installed one, which may have come from anywhere.
        console.warn(f"{message} It is tested under another.")
        return None
    hint = f"Build the wheel again, or name another {distribution} in verify.requires."
    raise ConfigError(message, hint, at=location)


def _is_overruled(wanted: Release, contents: Contents, cell: Cell | None) -> bool:
    """Return whether `verify.requires` asks for another release, as it may for a single build."""
    for requirement in _on_framework(wanted.framework, _parse(requirements_for_tests(cell))):
        if not requirement.url and requirement.specifier.contains(wanted.version, prereleases=True):
            continue
        if len(contents.builds) < 2:
            return True
        raise ConfigError(
            f"verify.requires has {requirement}, but a build of {contents.path.name} is tested"
            f" under {wanted.framework} {wanted.version}.",
            "Remove that requirement: each build gets its own release.",
        )
    return False


def _find_required_name(framework: str, contents: Contents) -> str | None:
    """Return the name under which the wheel requires a framework from an index, if it does.

    A requirement of an extra does not count, nor does one for another architecture.
    """
    machine = machine_markers(contents.platform.tag())[0]
    for requirement in _on_framework(framework, contents.requirements):
        if not requirement.url and applies(requirement, machine):
            return canonicalize_name(requirement.name)
    return None


def _list_fitting(available: Sequence[str], built_against: str, setting: str) -> list[str]:
    """Return the versions that are the one built against, or without that those of the setting."""
    if not built_against:
        return [version for version in available if _is_release(version, setting)]
    # PyPI has a torch that calls itself 2.6.0+cu124 under the version 2.6.0.
    names = (built_against, built_against.partition("+")[0])
    return [version for version in names if version in available]


def _rank_for_build(
    release: Release,
    contents: Contents,
    fitting: Sequence[str],
    available: Sequence[str],
    *,
    is_exact: bool,
) -> list[str]:
    """Return the versions that would do for one of several builds, the best first.

    Unless `is_exact`, any other version that the build runs under comes after those in `fitting`.
    """
    assert contents.build
    ranked = list(fitting)
    for_cpu = f"{release.version.partition('+')[0]}+cpu"
    if not contents.build.cuda and for_cpu in available:  # Any other may pick a build for CUDA.
        ranked.insert(0, for_cpu)
    if not is_exact:
        for version in available:
            if release.has_version_for(Release(release.framework, version)):
                ranked.append(version)
    return ranked


def _index_of_build(
    framework: str, cell: Cell | None, record: BuildRecord | None
) -> tuple[Index, Location | None]:
    """Return the index that the build fetched a framework from, and the setting that says so."""
    if not cell:
        return Index(), None
    location = cell.settings.location(VERSION_SETTINGS[framework])
    if framework != TORCH or not cell.settings[settings.TORCH_VERSION]:
        return Index(), location
    # The record has the likes of "nvcc with CUDA 13.0".
    compiler = record.toolchain.get("cuda", "") if record else ""
    toolkit = parse_version(compiler.partition("with CUDA")[2])
    url = placeholders.filled(cell.settings, settings.TORCH_INDEX, toolkit)
    return Index(url), cell.settings.location(settings.TORCH_INDEX) if url else location


def _is_release(version: str, setting: str) -> bool:
    """Return whether torch.version means this version, as 2.13 means 2.13.1+cpu."""
    return version == setting or version_matches(parse_version(Version(version).public), setting)


def _on_framework(framework: str, requirements: Sequence[Requirement]) -> list[Requirement]:
    names = DISTRIBUTIONS[framework]
    return [each for each in requirements if names.fullmatch(canonicalize_name(each.name))]


def _parse(texts: Sequence[str]) -> list[Requirement]:
    """Return the texts that are requirements. pip also takes paths, and reports the rest."""
    requirements = []
    for text in texts:
        try:
            requirements.append(Requirement(text))
        except InvalidRequirement:
            continue
    return requirements
