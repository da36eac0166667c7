"""Works out the tags and the requirements of a wheel that holds several builds."""

import re
from collections.abc import Collection, Mapping, Sequence
from copy import copy

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheelkiln.errors import ConfigError, Location, Problems, listing
from wheelkiln.rewrite.builds.binding import PlainBuild
from wheelkiln.wheel import tags
from wheelkiln.wheel.builds import TENSORFLOW, TORCH, Build
from wheelkiln.wheel.members import opened
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.wheelfile import parse_requirements

_DISTRIBUTIONS = {TORCH: "torch", TENSORFLOW: r"(tensorflow|tf-nightly)(-cpu|-aarch64)?"}
# These are the wheels of NVIDIA's that a torch for CUDA requires itself.
_BROUGHT_BY_TORCH = re.compile(
    r"nvidia-(cublas|cuda-cupti|cuda-nvrtc|cuda-runtime|cudnn|cufft|cufile|curand|cusolver"
    r"|cusparse|cusparselt|nccl|nvjitlink|nvtx)(-cu\d+)?"
)
_GLIBC_OF_OLD_TAGS = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_WAY_OUT = "Make that the same in every build, or remove one_wheel."


def unify(plains: Mapping[str, PlainBuild], at: Location | None) -> dict[str, PlainBuild]:
    """Return the builds, by member, each with the name, METADATA and WHEEL of the joined wheel.

    Raise ConfigError, which blames `at`, if they differ in more than one wheel can state.
    """
    wheels = {name: plain.wheel for name, plain in plains.items()}
    _require_same_fields(wheels, at)
    first = next(iter(wheels.values()))
    name = first.name._replace(tags=_narrowest_tags(wheels, at))
    requirements = joined_requirements(
        {member: parse_requirements(wheel.metadata) for member, wheel in wheels.items()},
        {member: plain.build for member, plain in plains.items()},
        at,
    )
    metadata = f"{first.dist_info}/METADATA"
    shared = {metadata: first.with_requirements(requirements).members[metadata]}
    wheel_file = f"{first.dist_info}/WHEEL"
    if wheel_file in first.members:
        shared[wheel_file] = _with_tags(wheels.values(), name)

    unified = {}
    for member, plain in plains.items():
        wheel = Wheel(name, first.dist_info, {**plain.wheel.members, **shared})
        unified[member] = plain._replace(wheel=wheel)
    return unified


def joined_requirements(
    requirements: Mapping[str, Sequence[Requirement]],
    builds: Mapping[str, Build],
    at: Location | None,
) -> list[Requirement]:
    """Return what a wheel with all these builds requires. Both mappings go by member."""
    problems = Problems()
    joined = []
    for member, its_requirements in requirements.items():
        for requirement in its_requirements:
            lacking = [name for name, each in requirements.items() if requirement not in each]
            if not lacking:
                joined.append(requirement)
                continue
            ranged = _for_all_releases(requirement, member, requirements, builds)
            if ranged:
                joined.append(ranged)
            elif not _comes_with_torch(requirement, builds[member]):
                message = f"{member} requires {requirement}, unlike {listing(lacking)}."
                problems.add(message, "A wheel has one list of requirements.", _WAY_OUT, at=at)
    problems.raise_any()
    return list(dict.fromkeys(joined))


def _for_all_releases(
    requirement: Requirement,
    member: str,
    requirements: Mapping[str, Sequence[Requirement]],
    builds: Mapping[str, Build],
) -> Requirement | None:
    """Return a member's requirement on its framework's release, widened to those of all builds.

    Return None if it is about something else, or if some build has no such requirement.
    """
    name = canonicalize_name(requirement.name)
    frameworks = [each for each, names in _DISTRIBUTIONS.items() if re.fullmatch(names, name)]
    if not frameworks:
        return None
    all_series = set()
    for other, build in builds.items():
        release = build.release_of(frameworks[0])
        if not release:
            return None
        major, minor = release.series
        pin = _with_specifier(requirement, f"=={major}.{minor}.*")
        if pin not in requirements[other] or (other == member and pin != requirement):
            return None
        all_series.add(release.series)
    return _with_specifier(requirement, _range_of(all_series))


def _range_of(all_series: Collection[tuple[int, ...]]) -> str:
    """Return the specifier for exactly these minor releases, which have one major version."""
    major, oldest = min(all_series)
    _, newest = max(all_series)
    clauses = [f">={major}.{oldest}", f"<{major}.{newest + 1}"]
    for minor in range(oldest, newest):
        if (major, minor) not in all_series:
            clauses.append(f"!={major}.{minor}.*")
    return ",".join(clauses)


def _with_specifier(requirement: Requirement, specifier: str) -> Requirement:
    changed = copy(requirement)
    changed.specifier = SpecifierSet(specifier)
    return changed


def _comes_with_torch(requirement: Requirement, build: Build) -> bool:
    """Return whether the torch for which a build is picked installs this wheel of NVIDIA's."""
    torch = build.release_of(TORCH)
    # A build has no CUDA of its own if another backend found the toolkit by itself.
    has_same_cuda = torch and torch.cuda and build.cuda in ("", torch.cuda)
    return bool(has_same_cuda and _BROUGHT_BY_TORCH.fullmatch(canonicalize_name(requirement.name)))


def _require_same_fields(wheels: Mapping[str, Wheel], at: Location | None) -> None:
    """Raise ConfigError if the builds' METADATA differs in more than its requirements."""
    problems = Problems()
    fields = {}
    for member, wheel in wheels.items():
        metadata = wheel.metadata
        del metadata["Requires-Dist"]
        fields[member] = {key: metadata.get_all(key) or [] for key in metadata}
        fields[member]["the description"] = [str(metadata.get_payload())]
    first, *others = fields
    for other in others:
        for key in sorted({*fields[first], *fields[other]}):
            if fields[first].get(key) == fields[other].get(key):
                continue
            message = f"in METADATA, {key} differs between {first} and {other}"
            if key == "Version":
                message += f": {wheels[first].name.version} and {wheels[other].name.version}"
            problems.add(f"{message}.", _WAY_OUT, at=at)
    problems.raise_any()


def _narrowest_tags(wheels: Mapping[str, Wheel], at: Location | None) -> tags.Tags:
    """Return the tags under which every one of the builds can be installed."""
    by_python = {}
    for member, wheel in wheels.items():
        if any(tag.abi != "none" for tag in wheel.name.tags):  # Any other serves every Python.
            by_python[tags.on_platform(wheel.name.tags, "any")] = member
    if len(by_python) > 1:
        described = [f"{each} is {wheels[each].name.tags[0]}" for each in by_python.values()]
        raise ConfigError(f"{listing(described)}, but a wheel has one tag.", _WAY_OUT, at=at)
    for_python = next(iter(by_python), next(iter(wheels.values())).name.tags)
    strictest = max((wheel.name.platforms for wheel in wheels.values()), key=_strictness)
    return tuple(tag for each in strictest for tag in tags.on_platform(for_python, each))


def _strictness(platforms: Sequence[str]) -> float:
    """Return the minor version of the oldest glibc that one of these platform tags allows.

    A tag such as linux_x86_64 promises no glibc at all, and so is stricter than any that does.
    """
    minors = []
    for platform in platforms:
        match = re.match(r"manylinux_2_(\d+)", platform)
        if match:
            minors.append(float(match[1]))
        elif platform == "any":
            minors.append(0)
        else:
            minors.append(_GLIBC_OF_OLD_TAGS.get(platform.partition("_")[0], float("inf")))
    return min(minors)


def _with_tags(wheels: Collection[Wheel], name: WheelName) -> bytes:
    """Return a WHEEL file with the tags of `name`, and every other line that any build's has."""
    lines = []
    for wheel in wheels:
        with opened(wheel.members[f"{wheel.dist_info}/WHEEL"]) as content:
            lines += content.stream.read().decode().splitlines()
    kept = [line for line in dict.fromkeys(lines) if line and not line.startswith("Tag:")]
    kept += [f"Tag: {tag}" for tag in name.tags]
    return "".join(f"{line}\n" for line in kept).encode()
