"""Lists the CUDA toolkits that a build's settings allow."""

import os
from collections.abc import Iterator
from pathlib import Path

from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.cuda.toolkits import Toolkit, candidates, probe
from wheelkiln.toolchain.hosts.compilers import parse_version
from wheelkiln.toolchain.install import recipes
from wheelkiln.toolchain.install.recipes import Recipe

SYSTEM = "system"


def origins(resolved: Settings) -> list[Recipe | None]:
    """Where compilers may come from: the machine's own (None), and installed toolchains."""
    name, location = resolved[settings.TOOLCHAIN], resolved.location(settings.TOOLCHAIN)
    if not name:
        return [None, *recipes.installed()]
    if name.lower() == SYSTEM:
        return [None]
    recipe = recipes.recipe(name, location)
    if recipe.parts and not recipe.builds_for(resolved.platform):
        message = f"{recipe.name} cross-compiles, and this build is for {resolved.platform.cpu}."
        hint = f"Add --config arm, or name the toolchain {recipe.parts[0]}."
        raise ConfigError(message, hint, at=location)
    if not recipe.is_installed:
        message = f"the toolchain {recipe.name} is not installed, and a build downloads none."
        raise ConfigError(message, f"Install it: {recipe.install_command}", at=location)
    return [*recipe.included] or [recipe]


def toolkits(
    env: BuildEnv, resolved: Settings, objections: list[Problem]
) -> Iterator[tuple[Toolkit, Recipe | None]]:
    """The likeliest choice first. Why others are passed over goes to `objections`, at the end."""
    if not resolved.platform.is_host:
        from wheelkiln.toolchain.cuda import cross

        yield from cross.toolkits(resolved, _named_toolkit(env, resolved), objections)
        return
    seen: dict[str, Toolkit] = {}
    broken: list[Problem] = []
    for nvcc, recipe in _programs(env, resolved):
        try:
            toolkit = probe(nvcc, resolved.location(settings.CUDA_ROOT))
        except ConfigError as error:
            broken += error.problems
            continue
        if toolkit.root not in seen:
            seen[toolkit.root] = toolkit
            if has_version(toolkit, resolved):
                yield toolkit, recipe
    objections += broken
    if resolved[settings.CUDA_VERSION] and seen:
        objections.append(_wrong_version(resolved, list(seen.values())))


def has_version(toolkit: Toolkit, resolved: Settings) -> bool:
    wanted = parse_version(resolved[settings.CUDA_VERSION])
    return toolkit.version[: len(wanted)] == wanted


def is_available(env: BuildEnv, resolved: Settings) -> bool:
    if not resolved.platform.is_host:
        return any(toolkits(env, resolved, []))
    return any(_programs(env, resolved))


def none_found(resolved: Settings) -> Problem:
    recipe = _recipe_for(resolved[settings.CUDA_VERSION])
    return Problem(
        "CUDA is on, but no CUDA toolkit was found.",
        resolved.location(settings.CUDA_ENABLE),
        (
            *(
                (
                    f"Install one:   {recipe.install_command}",
                    f"or from PyPI:  {recipes.CUDA_FROM_PYPI}",
                )
                if resolved.platform.cpu == "x86_64"  # The toolchains run on no other.
                else (f"Install one:   {recipes.CUDA_FROM_PYPI}",)
            ),
            "or name yours: --set cuda.root=DIR",
        ),
    )


def _programs(env: BuildEnv, resolved: Settings) -> Iterator[tuple[str, Recipe | None]]:
    allowed = origins(resolved)
    pinned = allowed[0] if allowed[0] and allowed[0].cuda else None
    if named := resolved[settings.CUDA_ROOT]:
        yield _named(env.directory(named), resolved, pinned)
        return
    if not pinned:
        yield from ((nvcc, None) for nvcc in candidates(env))
    yield from ((str(r.prefix / "bin/nvcc"), r) for r in allowed if r and r.cuda)


def _named_toolkit(env: BuildEnv, resolved: Settings) -> tuple[Toolkit, Recipe | None] | None:
    if not resolved[settings.CUDA_ROOT]:
        return None
    nvcc, recipe = next(_programs(env, resolved))
    return probe(nvcc, resolved.location(settings.CUDA_ROOT)), recipe


def _named(directory: Path, resolved: Settings, pinned: Recipe | None) -> tuple[str, Recipe | None]:
    location = resolved.location(settings.CUDA_ROOT)
    if not (directory / "bin/nvcc").exists():
        hint = "Name the directory above bin/, or remove the setting so that a toolkit is found."
        raise ConfigError(f"{directory} is no CUDA toolkit: it has no bin/nvcc.", hint, at=location)
    owner = next((r for r in recipes.installed() if r.prefix.samefile(directory)), None)
    if pinned and pinned != owner:
        raise ConfigError(
            f"this names the toolkit {directory}, but {resolved.location(settings.TOOLCHAIN)}"
            f" asks for that of the toolchain {pinned.name}.",
            "Remove one of the two.",
            at=location,
        )
    return os.path.abspath(directory / "bin/nvcc"), owner


def _wrong_version(resolved: Settings, found: list[Toolkit]) -> Problem:
    version = resolved[settings.CUDA_VERSION]
    namer = resolved.location(settings.CUDA_ROOT, settings.TOOLCHAIN)
    there = f"{namer} gives" if namer else "this machine has only"
    recipe = _recipe_for(version)
    provides = f"{recipe.cuda}.".startswith(f"{version}.") and not recipe.is_installed
    return Problem(
        f"CUDA {version} is asked for, but {there} {', '.join(map(str, found))}.",
        resolved.location(settings.CUDA_VERSION),
        (
            *([f"Install it: {recipe.install_command}"] if provides else []),
            "Name another toolkit with cuda.root, or change cuda.version.",
        ),
    )


def _recipe_for(version: str) -> Recipe:
    with_cuda = [recipe for recipe in recipes.recipes() if recipe.cuda and not recipe.parts]
    return next((r for r in with_cuda if r.cuda[:2] == version[:2]), with_cuda[0])
