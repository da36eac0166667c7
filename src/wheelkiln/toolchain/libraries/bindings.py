"""Python packages that bring only headers and sources: pybind11, nanobind and NumPy."""

import os
from functools import partial

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, Located
from wheelkiln.toolchain.hosts.compilers import parse_version
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, including


def _pybind11(dep: Located, context: Context) -> Dependency:
    if context.settings[settings.ABI3]:
        location = context.settings.location(settings.ABI3)
        message = f"pybind11 cannot use the stable ABI, which {location} asks for."
        raise ConfigError(message, "Remove abi3, or use nanobind.", at=dep.location)
    return Dependency(
        includes=(str(context.env.package_directory("pybind11", dep.location) / "include"),)
    )


def _nanobind(dep: Located, context: Context) -> Dependency:
    if (abi3 := context.settings[settings.ABI3]) and parse_version(abi3) < (3, 12):
        location = context.settings.location(settings.ABI3)
        message = f"nanobind needs the stable ABI of 3.12 or later, and {location} asks for {abi3}."
        raise ConfigError(message, "Write abi3: 3.12, or remove abi3.", at=dep.location)
    home = context.env.package_directory("nanobind", dep.location)
    is_free_threaded = "t" in context.env.abi and context.settings[settings.FREE_THREADED]
    return Dependency(
        includes=(str(home / "include"), str(home / "ext/robin_map/include")),
        copts=("-fno-strict-aliasing", *(["-DNB_FREE_THREADED"] if is_free_threaded else [])),
        sources=(str(home / "src/nb_combined.cpp"),),
    )


def _numpy(dep: Located, context: Context) -> Dependency:
    home = context.env.package_directory("numpy", dep.location)
    directories = (str(home / core / "include") for core in ("_core", "core"))
    return Dependency(includes=tuple(filter(os.path.isdir, directories)))


_package = partial(KnownLibrary, is_python_package=True)
PYBIND11 = _package("pybind11", _pybind11, usage=including("pybind11/"))
NANOBIND = _package("nanobind", _nanobind, usage=including("nanobind/"))
NUMPY = _package("numpy", _numpy, usage=including("numpy/|cimport numpy"))
