"""Libraries from outside the project, by the names that `deps` gives them."""

from collections.abc import Iterable

from wheelkiln.config.shapes import Located
from wheelkiln.errors import ConfigError, suggestion
from wheelkiln.toolchain.libraries import bindings, cuda, pkgconfig, tensorrt
from wheelkiln.toolchain.libraries.model import Context, Dependency

WELL_KNOWN = (*bindings.LOCATORS, *cuda.NAMES, tensorrt.NAME, "openmp")


def locate(dep: Located, context: Context, own_libraries: Iterable[str]) -> Dependency:
    name = dep.text.lower()
    if name in bindings.LOCATORS:
        return bindings.LOCATORS[name](dep, context)
    if name in cuda.NAMES and context.toolkit:
        return cuda.locate(dep, context, context.toolkit)
    if name == "openmp":
        return Dependency(copts=("-fopenmp",), linkopts=("-fopenmp",))
    if name == tensorrt.NAME:
        if found := tensorrt.find(context):
            return found
        raise tensorrt.not_found(dep.location)
    if found := pkgconfig.find(dep.text, context):
        return found
    raise ConfigError(
        f"{dep.text} is no library of this project, no well-known one, and {pkgconfig.verdict()}.",
        dep.location,
        suggestion(dep.text, (*own_libraries, *WELL_KNOWN)),
    )
