"""Refuses the settings under which the members of a `one_wheel` variant cannot be one wheel.

Only what the settings show is judged here. pipeline/onewheel/ judges the builds themselves.
"""

import re
from collections.abc import Mapping
from itertools import combinations

from wheelkiln.config import settings
from wheelkiln.config.layers import Layer
from wheelkiln.config.project import OWN_BACKEND, Project
from wheelkiln.config.resolve import Settings
from wheelkiln.config.values import PLACEHOLDER
from wheelkiln.errors import Location, Problems

STABLE_NEEDS_ONE_BUILD = (
    "Remove one_wheel and the matrix, and set torch.version to one release.",
    "That wheel serves all releases from its floor on.",
)
HOW_BUILDS_ARE_TOLD_APART = (
    "An import tells only a framework's minor release, and the major version of torch's CUDA.",
    "Remove one of the two from the matrix, or leave it out with matrix_exclude.",
)
_RELEASE_SETTINGS = (settings.TORCH_VERSION, settings.TENSORFLOW_VERSION)


def frameworks_that_pick(variant: Layer) -> dict[str, Location]:
    """Return the frameworks from which an import learns the build, each with an axis's line."""
    frameworks: dict[str, Location] = {}
    for key, location in variant.axes.items():
        group = key.partition(".")[0]
        frameworks.setdefault("torch" if group == "cuda" else group, location)
    return frameworks


def describe_unused(framework: str, where: str) -> tuple[str, str]:
    """Return the message and the hint for a matrix that no binary's framework can pick from."""
    message = f"one_wheel picks a build by the user's {framework}, but no binary {where} uses it."
    return message, f"Build against {framework}, or remove one_wheel to get a wheel for each value."


def check(
    project: Project, variant: Layer, shared: Settings, members: Mapping[str, Settings]
) -> None:
    """Raise ConfigError with all that keeps a variant's members from being joined.

    `shared` are the variant's settings without the matrix, and `members` each member's, by name.
    """
    problems = Problems()
    _check_shared_settings(variant, shared, problems)
    _check_frameworks_are_used(project, variant, problems)
    _check_axes_hold(variant, members, problems)
    problems.raise_any()
    _check_releases(members, problems)
    for (one, its_settings), (other, other_settings) in combinations(members.items(), 2):
        if _look_alike(its_settings, other_settings):
            differing = [
                each.location
                for each in variant.members[other].assignments
                if each not in variant.members[one].assignments
            ]
            message = f"{one} and {other} cannot be told apart at import."
            hints = list(HOW_BUILDS_ARE_TOLD_APART)
            is_cuda_off = its_settings[settings.CUDA_ENABLE] == "off"
            if is_cuda_off and settings.CUDA_VERSION.key in variant.axes:
                hints.append("CUDA is off in both. uses: [cuda] turns it on.")
            problems.add(message, *hints, at=differing[0])
    problems.raise_any()


def _check_shared_settings(variant: Layer, shared: Settings, problems: Problems) -> None:
    """Add a problem for each setting that contradicts one_wheel."""
    if not shared[settings.FRAMEWORK_GUARD]:
        problems.add(
            "framework_guard is off, but it is what picks a build under one_wheel.",
            "Turn it on for this variant, or remove one_wheel.",
            at=shared.location(settings.FRAMEWORK_GUARD),
        )
    if shared[settings.TORCH_STABLE] and settings.TORCH_VERSION.key in variant.axes:
        message = "with torch.stable, one build is enough for all releases of torch."
        problems.add(message, *STABLE_NEEDS_ONE_BUILD, at=shared.location(settings.TORCH_STABLE))
    for setting in (settings.NAME_SUFFIX, settings.LOCAL_VERSION):
        for match in PLACEHOLDER.finditer(shared[setting]):
            key = settings.PLACEHOLDERS[match["name"]].setting_key
            if key in variant.axes:
                problems.add(
                    f"{setting.key} has {match.group()}, but one wheel holds every {key}.",
                    f"Remove it. Such a wheel needs no {setting.key}.",
                    at=shared.location(setting),
                )


def _check_frameworks_are_used(project: Project, variant: Layer, problems: Problems) -> None:
    """Add a problem for each framework that is to pick, and that is in no target's deps."""
    if project.backend != OWN_BACKEND:  # Only its binaries will tell.
        return
    deps = {dep.text.lower() for each in project.targets for dep in each.under_any_build().deps}
    for framework, location in frameworks_that_pick(variant).items():
        if framework not in deps:
            problems.add(*describe_unused(framework, "of this project"), at=location)


def _check_axes_hold(variant: Layer, members: Mapping[str, Settings], problems: Problems) -> None:
    """Add a problem for each axis whose values lose to a later one, such as that of a --set."""
    overrides = {}
    for name, resolved in members.items():
        for assignment in variant.members[name].assignments:
            setting = assignment.setting
            if setting.key in variant.axes and resolved[setting] != assignment.value:
                overrides[setting.key] = resolved.location(setting)
    for key, location in overrides.items():
        problems.add(
            f"this overrides {key}, which the builds of one wheel take from {variant.axes[key]}.",
            f"Leave it out, or name one build, as in --variant {next(iter(members))}",
            at=location,
        )


def _check_releases(members: Mapping[str, Settings], problems: Problems) -> None:
    """Add a problem for releases of which no requirement could name exactly these."""
    for setting in _RELEASE_SETTINGS:
        locations = {}
        for resolved in members.values():
            locations[resolved[setting].partition("+")[0]] = resolved.location(setting)
        if len(locations) == 1:
            continue
        first = next(iter(locations))
        for version, location in locations.items():
            if re.search("a|b|rc|dev", version):
                reason = f"{version} is a nightly or a prerelease"
            elif _series(version)[0] != _series(first)[0]:
                reason = f"{version} has another major version than {first}"
            else:
                continue
            problems.add(
                f"{setting.key} {reason}, so no range requires exactly this wheel's releases.",
                "Give it a variant of its own.",
                at=location,
            )


def _look_alike(one: Settings, other: Settings) -> bool:
    """Return whether the settings alone show that an import cannot tell two builds apart."""
    for setting in _RELEASE_SETTINGS:
        if _series(one[setting]) != _series(other[setting]):
            return False
    if one[settings.CUDA_ENABLE] != other[settings.CUDA_ENABLE]:
        return False
    if one[settings.CUDA_ENABLE] == "off":
        return True
    if one[settings.CUDA_VERSION] or other[settings.CUDA_VERSION]:
        return _series(one[settings.CUDA_VERSION])[:1] == _series(other[settings.CUDA_VERSION])[:1]
    # Each gets the CUDA of its torch, which may differ between 2.9.1+cu128 and 2.9.1+cu130.
    labels = {each[settings.TORCH_VERSION].partition("+")[2] for each in (one, other)}
    return len(labels) == 1


def _series(version: str) -> list[str]:
    """Return the major and the minor number of a version."""
    return re.findall("[0-9]+", version)[:2]
