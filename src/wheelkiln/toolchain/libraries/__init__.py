"""Libraries from outside the project, by the names that `deps` gives them."""

from collections.abc import Iterable

from wheelkiln.config import Settings, Target, settings
from wheelkiln.config.layers import Assignment
from wheelkiln.config.settings import Merge
from wheelkiln.errors import ConfigError, Located, Location, suggestion
from wheelkiln.toolchain.libraries import (
    bindings,
    cuda,
    jax,
    openmp,
    pkgconfig,
    rocm,
    tensorflow,
    tensorrt,
    torch,
)
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary

KNOWN = {
    library.name: library
    for library in (
        *(torch.TORCH, jax.JAX, tensorflow.TENSORFLOW),
        *(bindings.PYBIND11, bindings.NANOBIND, bindings.NUMPY),
        openmp.OPENMP,
        *cuda.LIBRARIES,
        rocm.RUNTIME,
        tensorrt.TENSORRT,
    )
}
UNBUNDLED = tuple(pattern for library in KNOWN.values() for pattern in library.unbundled)


def condition_of(name: str) -> str:
    return KNOWN[name.lower()].condition if name.lower() in KNOWN else ""


def used_by(targets: Iterable[Target]) -> list[KnownLibrary]:
    """A library of the project hides a known one of its name."""
    deps = {target.name: [dep.text.lower() for dep in target.deps] for target in targets}
    names = {name for listed in deps.values() for name in listed} - deps.keys()
    return [KNOWN[name] for name in sorted(names & KNOWN.keys())]


def with_cxx_standard(resolved: Settings, found: Iterable[Dependency]) -> Settings:
    """The newest that they need, for all targets alike, unless the user has set one."""
    setting, needed = settings.CXX_STANDARD, max((dep.cxx_standard for dep in found), default=0)
    if resolved.location(setting) or needed <= int(setting.default):
        return resolved
    return resolved.after(Assignment(setting, str(needed), Location("deps"), Merge.LAST))


def locate(dep: Located, context: Context, own_libraries: Iterable[str]) -> Dependency:
    if library := KNOWN.get(dep.text.lower()):
        return library.locate(dep, context)
    if found := pkgconfig.find(dep.text, context):
        return found
    is_asked = pkgconfig.program(context)
    verdict = "pkg-config does not know it" if is_asked else "there is no pkg-config to ask"
    message = f"{dep.text} is no library of this project, no known library, and {verdict}."
    raise ConfigError(message, suggestion(dep.text, (*own_libraries, *KNOWN)), at=dep.location)
