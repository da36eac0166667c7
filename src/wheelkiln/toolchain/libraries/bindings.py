"""Python packages that bring headers: pybind11, nanobind, NumPy and PyTorch."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.config import settings
from wheelkiln.config.shapes import Located
from wheelkiln.errors import ConfigError, Location
from wheelkiln.toolchain import interpreter
from wheelkiln.toolchain.compilers import parse_version
from wheelkiln.toolchain.libraries.model import Context, Dependency

_ASK_TORCH = (
    "import json, torch;"
    "print(json.dumps([torch.__version__, torch.version.cuda, torch.compiled_with_cxx11_abi()]))"
)


def package_folder(name: str, location: Location) -> Path:
    """Found without importing it, which would take seconds for some."""
    spec = find_spec(name)
    if not (spec and spec.origin):
        raise ConfigError(
            f"{name} is needed, and is not installed in {sys.prefix}.",
            location,
            f"Install it: pip install {name}",
            "or build through nox or pip, which provide it.",
        )
    return Path(spec.origin).parent


def _pybind11(dep: Located, context: Context) -> Dependency:
    if context.settings[settings.ABI3]:
        location = context.settings.location(settings.ABI3)
        message = f"pybind11 cannot use the stable ABI, which {location} asks for."
        raise ConfigError(message, dep.location, "Remove abi3, or use nanobind.")
    return Dependency(includes=(str(package_folder("pybind11", dep.location) / "include"),))


def _nanobind(dep: Located, context: Context) -> Dependency:
    home = package_folder("nanobind", dep.location)
    is_free_threaded = "t" in interpreter.running_abi()
    return Dependency(
        includes=(str(home / "include"), str(home / "ext/robin_map/include")),
        copts=("-fno-strict-aliasing", *(["-DNB_FREE_THREADED"] if is_free_threaded else [])),
        sources=(str(home / "src/nb_combined.cpp"),),
    )


def _numpy(dep: Located, context: Context) -> Dependency:
    home = package_folder("numpy", dep.location)
    folders = (str(home / core / "include") for core in ("_core", "core"))
    return Dependency(includes=tuple(filter(os.path.isdir, folders)))


def _torch(dep: Located, context: Context) -> Dependency:
    home = package_folder("torch", dep.location)

    def ask() -> tuple[Any, Files]:
        answer = process.check((sys.executable, "-P", "-c", _ASK_TORCH)).splitlines()[-1]
        return json.loads(answer), [home / "version.py"]

    version, cuda, has_new_abi = cached(("torch", home), ask)
    stems = ["c10", "torch", "torch_cpu"] + ["torch_python"] * (not context.settings[settings.ABI3])
    if cuda and context.toolkit:
        if parse_version(cuda)[0] != context.toolkit.version[0]:
            message = f"this torch is built for CUDA {cuda}, but the toolkit is {context.toolkit}."
            raise ConfigError(
                message, dep.location, f"Add --set cuda.version={parse_version(cuda)[0]}"
            )
        stems += ["c10_cuda", "torch_cuda"]
    major, minor = parse_version(version)[:2]
    return Dependency(
        includes=(str(home / "include"), str(home / "include/torch/csrc/api/include")),
        copts=(f"-D_GLIBCXX_USE_CXX11_ABI={int(has_new_abi)}", "-DTORCH_API_INCLUDE_EXTENSION_H"),
        libraries=tuple(str(home / f"lib/lib{stem}.so") for stem in stems),
        run_paths=("torch/lib",),
        # Its C++ ABI changes with each minor release.
        requirements=(f"torch=={major}.{minor}.*",),
        unbundled=("libtorch*", "libc10*", "libshm.so", "libgomp*"),
    )


LOCATORS = {"pybind11": _pybind11, "nanobind": _nanobind, "numpy": _numpy, "torch": _torch}
