"""Chooses the compilers of one build. What the settings name is obeyed, and the rest is found."""

from collections.abc import Iterable, Iterator, Set
from typing import TYPE_CHECKING, NamedTuple

from wheelkiln.config import Settings, settings, texts
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.cuda import cudacompilers, cudasearch
from wheelkiln.toolchain.cuda.cudacompilers import Cuda
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.hosts import search as hosts
from wheelkiln.toolchain.hosts.compilers import dotted
from wheelkiln.toolchain.hosts.search import Host, Search
from wheelkiln.toolchain.install.recipes import Recipe

if TYPE_CHECKING:
    from wheelkiln.toolchain.rocm.hipcompilers import Hip


class Toolchain(NamedTuple):
    host: Host
    cuda: Cuda | None = None
    hip: "Hip | None" = None

    @property
    def versions(self) -> dict[str, str]:
        """By language."""
        tools = {name: f"{c.family} {dotted(c.version)}" for name, c in self.host.compilers.items()}
        if cuda := self.cuda:
            by = f"clang {dotted(cuda.compiler.version)}" if cuda.by_clang else "nvcc"
            tools["cuda"] = f"{by} with CUDA {dotted(cuda.toolkit.version)}"
        if hip := self.hip:
            tools["hip"] = (
                f"clang {dotted(hip.compiler.version)} with ROCm {dotted(hip.rocm.version)}"
            )
        return tools

    def __str__(self) -> str:
        if self.hip and self.hip.compiler == self.host.main:
            return str(self.hip)
        for_gpu = self.cuda or self.hip
        return f"{self.host.main}, and {for_gpu}" if for_gpu else str(self.host.main)


def choose(env: BuildEnv, resolved: Settings, languages: Set[str]) -> Toolchain:
    """`languages` has c, c++ and cuda or hip, as far as the build needs them."""
    if "hip" in languages:
        return _with_hip(env, resolved, {"c++", *languages} - {"hip"})
    host_languages = {"c++" if language == "cuda" else language for language in languages}
    search = Search(env, resolved.platform, host_languages, cudasearch.origins(resolved))
    if "cuda" not in languages:
        return Toolchain(next(_hosts(resolved, search)))
    objections: list[Problem] = []
    for toolkit, recipe in cudasearch.toolkits(env, resolved, objections):
        near = _source_of_compilers(resolved, search, recipe)
        near_first = sorted(search.origins, key=lambda origin: origin != near)
        for option in _with_toolkit(resolved, search._replace(origins=near_first), toolkit):
            if isinstance(option, Toolchain):
                return option
            objections.append(option)
    raise ConfigError.of(objections[:1] or [cudasearch.none_found(resolved)])


def _with_hip(env: BuildEnv, resolved: Settings, languages: Set[str]) -> Toolchain:
    from wheelkiln.toolchain.rocm import hipcompilers

    search = Search(env, resolved.platform, languages, cudasearch.origins(resolved))
    is_named = resolved[settings.CC] or resolved[settings.CXX] or search.origins[0]
    wants_gcc = resolved[settings.HOST_COMPILER] == "gcc"
    named = next(_hosts(resolved, search)) if is_named or wants_gcc else None
    host, hip = hipcompilers.choose(resolved, search, named)
    return Toolchain(host, hip=hip)


def _source_of_compilers(resolved: Settings, search: Search, own: Recipe | None) -> Recipe | None:
    """Several toolchains have the very same gcc. With one copy of it, they can share objects."""
    if not own or "clang" in (resolved[settings.CUDA_COMPILER], resolved[settings.HOST_COMPILER]):
        return own
    if resolved[settings.CC] or resolved[settings.CXX]:
        return own

    def gcc_of(recipe: Recipe) -> set[str]:
        return {package for package in recipe.packages if package.startswith(("gxx", "sysroot"))}

    return next((r for r in search.origins if r and gcc_of(r) == gcc_of(own)), own)


def _with_toolkit(
    resolved: Settings, search: Search, toolkit: Toolkit
) -> Iterator[Toolchain | Problem]:
    location = resolved.location(settings.CUDA_CAPABILITIES)
    codes = cudacompilers.codes_of(resolved[settings.CUDA_CAPABILITIES], toolkit, location)
    if objection := cudacompilers.toolkit_objection(toolkit, codes, location):
        yield objection
        return
    by_clang = resolved[settings.CUDA_COMPILER] == "clang"
    judge = cudacompilers.clang_objection if by_clang else cudacompilers.nvcc_objection
    if any("allow-unsupported-compiler" in flag for flag in texts(resolved[settings.CUDA_COPTS])):
        toolkit = toolkit._replace(newest_host={})
    try:
        for host, for_cuda in _pairs(resolved, search, by_clang):
            cuda = Cuda(toolkit, for_cuda.main, by_clang, codes)
            yield judge(cuda, location, resolved.location(settings.CXX)) or Toolchain(host, cuda)
    except _NoCompiler as error:
        yield from error.problems


def _pairs(resolved: Settings, search: Search, by_clang: bool) -> Iterator[tuple[Host, Host]]:
    """The compilers for C and C++, each with the one for CUDA."""
    names_family = resolved[settings.HOST_COMPILER] != "auto"
    is_named = names_family or resolved[settings.CC] or resolved[settings.CXX]
    if not by_clang:
        yield from ((host, host) for host in _hosts(resolved, search))
    elif not search.platform.is_host:
        from wheelkiln.toolchain.cuda import cross

        for host in _hosts(resolved, search):
            yield from ((host, clang) for clang in cross.clangs(resolved, search))
    elif not is_named:
        yield from ((clang, clang) for clang in _found(resolved, search, "clang"))
    else:
        for host in _hosts(resolved, search):
            clangs: Iterable[Host] = [host]
            if host.main.family != "clang":
                clangs = _found(resolved, search._replace(languages={"c++"}), "clang")
            yield from ((host, clang) for clang in clangs)


def _hosts(resolved: Settings, search: Search) -> Iterator[Host]:
    """At least one, or an error."""
    family = resolved[settings.HOST_COMPILER].replace("auto", "")
    if not (named := hosts.named_by(resolved, search)):
        return _found(resolved, search, family)
    cpu = search.platform.cpu
    location = resolved.location(settings.CXX, settings.CC)
    for compiler in named.compilers.values():
        if family and compiler.family != family:
            asker = resolved.location(settings.HOST_COMPILER)
            raise ConfigError(f"{compiler} is named, but {asker} asks for {family}.", at=location)
        if compiler.cpu != cpu:
            message = f"{compiler} compiles for {compiler.cpu}, but this build is for {cpu}."
            hint = f"Name a compiler for {cpu}, or add --set cpu={compiler.cpu}"
            raise ConfigError(message, hint, at=location)
    return iter([named])


class _NoCompiler(ConfigError):
    pass


def _found(resolved: Settings, search: Search, family: str) -> Iterator[Host]:
    fitting: Iterable[Host] = (h for h in hosts.found(search) if family in ("", h.main.family))
    if resolved[settings.MANYLINUX]:
        fitting = sorted(fitting, key=lambda host: host.main.glibc)
    is_empty = True
    for host in fitting:
        is_empty = False
        yield host
    if is_empty:
        askers = (settings.TOOLCHAIN, settings.HOST_COMPILER, settings.CUDA_COMPILER, settings.CPU)
        raise _NoCompiler.of(hosts.missing(search, family, resolved.location(*askers)).problems)
