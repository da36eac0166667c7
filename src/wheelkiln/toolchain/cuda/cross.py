"""Makes this machine's nvcc and clang build for another processor."""

from collections.abc import Iterator

from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.toolchain.cuda.toolkits import Toolkit, probe
from wheelkiln.toolchain.hosts import compilers
from wheelkiln.toolchain.hosts.compilers import dotted, parse_version
from wheelkiln.toolchain.hosts.search import Host, Search
from wheelkiln.toolchain.install import recipes
from wheelkiln.toolchain.install.recipes import Recipe

Found = tuple[Toolkit, Recipe | None]


def toolkits(resolved: Settings, named: Found | None, objections: list[Problem]) -> Iterator[Found]:
    """Each with the runtime of its version for the other processor. `named` is by cuda.root."""
    offered = [r for r in recipes.recipes() if r.parts and r.builds_for(resolved.platform)]
    allowed = [recipe for recipe in offered if _is_allowed(recipe, resolved)]
    fitting = [recipe for recipe in allowed if _has_version(recipe, resolved, named)]
    for recipe in (recipe for recipe in fitting if recipe.is_installed):
        with_nvcc = recipe.included[0]
        toolkit, owner = named or (probe(str(with_nvcc.prefix / "bin/nvcc")), with_nvcc)
        libraries = str(recipe.prefix / "lib")
        yield toolkit._replace(libraries=libraries, cross_cpu=recipe.cross_cpu), owner
    if not offered:
        objections.append(_impossible(resolved))
    elif not allowed:
        objections.append(_not_allowed(resolved, offered))
    elif not fitting:
        objections.append(_other_version(resolved, allowed, named))
    else:
        objections.append(_not_installed(resolved, fitting[0]))


def clangs(resolved: Settings, search: Search) -> Iterator[Host]:
    """For CUDA sources alone, with the headers of the toolchain's gcc, which also links."""
    platform, location = search.platform, resolved.location(settings.CUDA_COMPILER)
    with_gcc = next((r for r in search.origins if r and r.builds_for(platform)), None)
    with_clang = [r for r in search.origins if r and "clang" in r.compilers]
    if not (with_gcc and with_clang):
        message = f"the toolchain {resolved[settings.TOOLCHAIN]} has no clang."
        raise ConfigError(message, "Name arm-cuda-13.0 or arm-cuda-12.9.", at=location)
    flags = (
        f"--target={platform.conda_triple}",
        f"--sysroot={with_gcc.prefix / platform.conda_triple / 'sysroot'}",
        f"--gcc-toolchain={with_gcc.prefix}",
    )
    for recipe in with_clang:
        command = (str(recipe.prefix / "bin/clang++"), *flags)
        yield Host({"c++": compilers.probe(command, "c++", location)}, recipe)


def _is_allowed(recipe: Recipe, resolved: Settings) -> bool:
    """By the setting `toolchain`, which may also name just its cross compiler."""
    if not (name := resolved[settings.TOOLCHAIN].lower()):
        return True
    location = resolved.location(settings.TOOLCHAIN)
    pinned = name if name == "system" else recipes.recipe(name, location).name
    return pinned in (recipe.name, *recipe.parts[1:])


def _has_version(recipe: Recipe, resolved: Settings, named: Found | None) -> bool:
    version, wanted = parse_version(recipe.cuda), parse_version(resolved[settings.CUDA_VERSION])
    return version[: len(wanted)] == wanted and (not named or named[0].version == version)


def _impossible(resolved: Settings) -> Problem:
    cpu = resolved.platform.cpu
    return Problem(
        f"CUDA code cannot be cross-compiled for {cpu}.",
        resolved.location(settings.CPU),
        (f"Build on an {cpu} machine, or turn CUDA off: --set cuda.enable=off",),
    )


def _not_allowed(resolved: Settings, offered: list[Recipe]) -> Problem:
    name = resolved[settings.TOOLCHAIN]
    return Problem(
        f"the toolchain {name} does not cross-compile CUDA for {resolved.platform.cpu}.",
        resolved.location(settings.TOOLCHAIN),
        (f"Name {' or '.join(r.name for r in offered)}, or remove the setting.",),
    )


def _other_version(resolved: Settings, allowed: list[Recipe], named: Found | None) -> Problem:
    version, there = resolved[settings.CUDA_VERSION], " or ".join(r.cuda for r in allowed)
    pin = resolved.location(settings.TOOLCHAIN)
    asked = [f"CUDA {version} is asked for"] if version else []
    asked += [f"{named[0].root} is CUDA {dotted(named[0].version)}"] if named else []
    can = f"with the toolchain of {pin}, a build" if pin else "a cross build"
    return Problem(
        f"{' and '.join(asked)}, but {can} for {resolved.platform.cpu} takes CUDA {there}.",
        resolved.location(settings.CUDA_ROOT, settings.CUDA_VERSION),
        (f"Change or remove that setting, or build on an {resolved.platform.cpu} machine.",),
    )


def _not_installed(resolved: Settings, recipe: Recipe) -> Problem:
    return Problem(
        f"CUDA for {recipe.cross_cpu} needs the toolchain {recipe.name}, which is not installed.",
        resolved.location(settings.CUDA_VERSION, settings.CPU),
        (f"Install it: {recipe.install_command}", "or turn CUDA off: --set cuda.enable=off"),
    )
