"""Settings in the terms of scikit-build-core and CMake."""

import shlex

from wheelkiln.config import settings
from wheelkiln.config.values import texts
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline.backends.invocation import (
    Invocation,
    host_flags,
    nvcc_flags,
    pass_compilers,
    pass_flags,
)
from wheelkiln.pipeline.backends.other import OtherBackend
from wheelkiln.toolchain.cudacompilers import Cuda, clang_toolkit_flags


class CMakeBackend(OtherBackend):
    def translate(self, call: Invocation) -> None:
        pass_compilers(call)
        pass_flags(call)
        call.config_settings["build-dir"].append(str(call.folder))
        defines: dict[str, object] = {}
        if mode := call.take(settings.MODE):
            kind = {"opt": "Release", "dbg": "Debug", "fastbuild": "None"}[mode]
            call.config_settings["cmake.build-type"].append(kind)
        if (strip := call.take(settings.STRIP)) in ("on", "off"):
            call.config_settings["install.strip"].append(str(strip == "on").lower())
        if abi3 := call.take(settings.ABI3):
            call.config_settings["wheel.py-api"].append(f"cp{abi3.replace('.', '')}")
        for languages, setting in (
            (("C",), settings.C_STANDARD),
            (("CXX", "CUDA"), settings.CXX_STANDARD),
        ):
            for language in languages if (name := call.take(setting)) else ():
                defines[f"CMAKE_{language}_STANDARD"] = name[-2:]
                defines[f"CMAKE_{language}_EXTENSIONS"] = name.lower().startswith("gnu")
        if launcher := call.take(settings.LAUNCHER):
            call.env |= {
                f"CMAKE_{name}_COMPILER_LAUNCHER": ";".join(launcher)
                for name in ("C", "CXX", "CUDA")
            }
        if call.cuda:
            defines |= _cmake_cuda(call, call.cuda)
        given = shlex.split(call.cell.env.variables.get("CMAKE_ARGS", ""))
        call.add_flags(
            "CMAKE_ARGS", *given, *(f"-D{name}={value}" for name, value in defines.items())
        )
        for variable in ("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS"):
            if unfit := set(call.env.get(variable, "")) & set(";#"):
                message = f"CMake cannot take the {min(unfit)} in {variable}={call.env[variable]}"
                raise ConfigError(
                    message, call.resolved.location(settings.DEFINES), "Put that text in a header."
                )


def _cmake_cuda(call: Invocation, cuda: Cuda) -> dict[str, object]:
    defines: dict[str, object] = {"CMAKE_CUDA_ARCHITECTURES": call.env["CUDAARCHS"]}
    if runtime := call.take(settings.CUDA_RUNTIME):
        defines["CMAKE_CUDA_RUNTIME_LIBRARY"] = runtime.title()
    if call.take(settings.CUDA_SEPARABLE):
        defines["CMAKE_CUDA_SEPARABLE_COMPILATION"] = "ON"
    if cuda.by_clang:
        call.take(settings.CUDA_COMPILER)
        call.env["CUDACXX"] = cuda.compiler.path
        own = texts(call.take(settings.CUDA_COPTS) or ())
        call.add_flags("CUDAFLAGS", *clang_toolkit_flags(cuda.toolkit), *host_flags(call), *own)
    else:
        call.add_flags("CUDAFLAGS", *nvcc_flags(call, cuda))
    return defines
