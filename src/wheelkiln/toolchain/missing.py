"""Which toolchains would give a build the compilers that its search does not find."""

from collections.abc import Iterator, Set

from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.toolchain import choice
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.choice import Toolchain
from wheelkiln.toolchain.cuda import cudacompilers, cudasearch
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.hosts import search as hosts
from wheelkiln.toolchain.hosts.compilers import parse_version
from wheelkiln.toolchain.install import recipes as installed
from wheelkiln.toolchain.install.recipes import Recipe


def for_compilers(env: BuildEnv, resolved: Settings, languages: Set[str]) -> list[Recipe]:
    """Any one of them will do, and the first is the best. Empty if nothing is lacking."""
    if pinned := absent_pinned(resolved):
        return (
            _with_toolkit([pinned], resolved) if pinned.cuda and "cuda" in languages else [pinned]
        )
    try:
        found = choice.choose(env, resolved, languages)
    except ConfigError:
        if resolved[settings.TOOLCHAIN] or not (
            recipes := _after_failure(env, resolved, languages)
        ):
            raise
        return recipes
    return _for_older_glibc(found, resolved)


def absent_pinned(resolved: Settings) -> Recipe | None:
    """The toolchain that the settings insist on, unless it is installed."""
    if (name := resolved[settings.TOOLCHAIN]).lower() in ("", cudasearch.SYSTEM):
        return None
    recipe = installed.recipe(name, resolved.location(settings.TOOLCHAIN))
    return None if recipe.is_installed else recipe


def toolkits(env: BuildEnv, resolved: Settings) -> Iterator[Toolkit]:
    """Those on this machine that have the version and know the capabilities."""
    found = (toolkit for toolkit, _ in cudasearch.toolkits(env, resolved, []))
    return (toolkit for toolkit in found if not _objection(toolkit, resolved))


def promised_toolkit(recipe: Recipe) -> Toolkit:
    """What is known of its toolkit before there is an nvcc to ask."""
    root, version = str(recipe.prefix), parse_version(recipe.cuda)
    architectures = tuple(recipe.architectures)
    return Toolkit(root, "", version, root, "", architectures, {}, (), "", recipe.cross_cpu)


def _after_failure(env: BuildEnv, resolved: Settings, languages: Set[str]) -> list[Recipe]:
    """Empty where no download would help."""
    search = hosts.Search(env, resolved.platform, {"c++"}, cudasearch.origins(resolved))
    is_named = hosts.named_by(resolved, search) is not None
    has_cuda, absent = "cuda" in languages, _absent(resolved)
    if has_cuda and not any(toolkits(env, resolved)):
        with_cuda = [r for r in installed.recipes() if r.cuda and r.builds_for(resolved.platform)]
        if resolved[settings.CUDA_ROOT] or not with_cuda:
            return []
        return [recipe for recipe in _with_toolkit(with_cuda, resolved) if recipe in absent]
    if has_cuda and resolved[settings.CUDA_COMPILER] == "clang":
        # A clang works only with some toolkits, so it comes with its own.
        pairs = (recipe for recipe in absent if recipe.cuda and "clang" in recipe.compilers)
        return [recipe for recipe in pairs if not _objection(promised_toolkit(recipe), resolved)]
    if is_named or (has_cuda and _fails_with_any_host(env, resolved)):
        return []
    return _with_family(absent, resolved)


def _fails_with_any_host(env: BuildEnv, resolved: Settings) -> bool:
    """Whether the machine has a compiler that a fitting toolkit takes, so the fault is another."""
    try:
        host = choice.choose(env, resolved, {"c++"}).host.main
    except ConfigError:
        return False
    return any(toolkit.accepts(host) for toolkit in toolkits(env, resolved))


def _for_older_glibc(found: Toolchain, resolved: Settings) -> list[Recipe]:
    wanted, has = parse_version(resolved[settings.MANYLINUX]), tuple(found.host.main.glibc)
    is_named = resolved[settings.TOOLCHAIN] or resolved[settings.CC] or resolved[settings.CXX]
    if is_named or not wanted or has <= wanted:
        return []
    older = [recipe for recipe in _absent(resolved) if parse_version(recipe.glibc) < has]
    if found.cuda and found.cuda.by_clang:
        return [r for r in older if r.cuda and not _objection(promised_toolkit(r), resolved)]
    return _with_family(older, resolved)


def _absent(resolved: Settings) -> list[Recipe]:
    fitting = (recipe for recipe in installed.recipes() if recipe.builds_for(resolved.platform))
    return [recipe for recipe in fitting if not recipe.is_installed]


def _with_family(recipes: list[Recipe], resolved: Settings) -> list[Recipe]:
    """The smallest first, and then the oldest, whose compilers the most toolkits take."""
    family = resolved[settings.HOST_COMPILER].replace("auto", "gcc")
    fitting = (recipe for recipe in recipes if family in recipe.compilers and not recipe.parts)
    return sorted(fitting, key=lambda recipe: parse_version(recipe.cuda))


def _with_toolkit(recipes: list[Recipe], resolved: Settings) -> list[Recipe]:
    objections = [_objection(promised_toolkit(recipe), resolved) for recipe in recipes]
    if fitting := [recipe for recipe, no in zip(recipes, objections, strict=True) if not no]:
        return fitting
    version = resolved[settings.CUDA_VERSION]
    of_version = [r for r in recipes if cudasearch.has_version(promised_toolkit(r), resolved)]
    if of_version and (problem := objections[recipes.index(of_version[0])]):
        raise ConfigError.of([problem])
    offered = ", ".join(recipe.name for recipe in recipes)
    raise ConfigError(
        f"CUDA {version} is asked for, and wheelkiln can install only {offered} for this build.",
        "Install that CUDA yourself and name it with cuda.root, or change cuda.version.",
        at=resolved.location(settings.CUDA_VERSION),
    )


def _objection(toolkit: Toolkit, resolved: Settings) -> Problem | None:
    if not cudasearch.has_version(toolkit, resolved):
        return Problem(f"{toolkit} is another version.")
    location = resolved.location(settings.CUDA_CAPABILITIES)
    codes = cudacompilers.codes_of(resolved[settings.CUDA_CAPABILITIES], toolkit, location)
    return cudacompilers.toolkit_objection(toolkit, codes, location)
