"""Python packages that bring only headers and sources: pybind11, nanobind and NumPy."""

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, Located
from wheelkiln.python import PythonVersion
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, including

_OLDEST_ABI3_FOR_NANOBIND = PythonVersion(12)


def _locate_pybind11(dep: Located, context: Context) -> Dependency:
    """Find the headers of the installed pybind11, unless the build is for the stable ABI."""
    if context.settings.abi3:
        location = context.settings.location(settings.ABI3)
        message = f"pybind11 cannot use the stable ABI, which {location} asks for."
        raise ConfigError(message, "Remove abi3, or use nanobind.", at=dep.location)
    package = context.env.package_directory("pybind11", dep.location)
    return Dependency(includes=(str(package / "include"),))


def _locate_nanobind(dep: Located, context: Context) -> Dependency:
    """Find the headers of the installed nanobind, and the source of its runtime."""
    abi3 = context.settings.abi3
    if abi3 and abi3 < _OLDEST_ABI3_FOR_NANOBIND:
        location = context.settings.location(settings.ABI3)
        message = f"nanobind needs the stable ABI of 3.12 or later, and {location} asks for {abi3}."
        raise ConfigError(message, "Write abi3: 3.12, or remove abi3.", at=dep.location)
    package = context.env.package_directory("nanobind", dep.location)
    defines: dict[str, str | None] = {}
    if context.env.python.is_free_threaded and context.settings[settings.FREE_THREADED]:
        defines["NB_FREE_THREADED"] = None
    return Dependency(
        includes=(str(package / "include"), str(package / "ext/robin_map/include")),
        defines=defines,
        breaks_strict_aliasing=True,
        sources=(str(package / "src/nb_combined.cpp"),),
    )


def _locate_numpy(dep: Located, context: Context) -> Dependency:
    """Find the headers of the installed NumPy, which version 2 moved from core to _core."""
    package = context.env.package_directory("numpy", dep.location)
    candidates = (package / "_core/include", package / "core/include")
    return Dependency(includes=tuple(str(path) for path in candidates if path.is_dir()))


LIBRARIES = (
    KnownLibrary(
        "pybind11", _locate_pybind11, is_python_package=True, usage=including("pybind11/")
    ),
    KnownLibrary(
        "nanobind", _locate_nanobind, is_python_package=True, usage=including("nanobind/")
    ),
    KnownLibrary(
        "numpy", _locate_numpy, is_python_package=True, usage=including("numpy/|cimport numpy")
    ),
)
