"""Settings in the terms of scikit-build-core and CMake."""

from wheelkiln.config import settings, texts
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline.backends.invocation import Invocation
from wheelkiln.pipeline.backends.other import OtherBackend
from wheelkiln.toolchain.cudacompilers import Cuda, clang_toolkit_flags


class CMakeBackend(OtherBackend):
    def translate(self, call: Invocation) -> None:
        call.pass_compilers()
        call.pass_flags()
        call.config_settings["build-dir"].append(str(call.folder))
        defines: dict[str, object] = {}
        if mode := call.take(settings.MODE):
            kind = {"opt": "Release", "dbg": "Debug", "fastbuild": "None"}[mode]
            call.config_settings["cmake.build-type"].append(kind)
        if (strip := call.take(settings.STRIP)) in ("on", "off"):
            call.config_settings["install.strip"].append(str(strip == "on").lower())
        if abi3 := call.take(settings.ABI3):
            call.config_settings["wheel.py-api"].append(f"cp{abi3.replace('.', '')}")
        for language in ("C", "CXX", "CUDA"):
            if name := call.take(settings.C_STANDARD if language == "C" else settings.CXX_STANDARD):
                defines[f"CMAKE_{language}_STANDARD"] = name[-2:]
                defines[f"CMAKE_{language}_EXTENSIONS"] = name.lower().startswith("gnu")
        if launcher := call.take(settings.LAUNCHER):
            for language in ("C", "CXX", "CUDA"):
                call.env[f"CMAKE_{language}_COMPILER_LAUNCHER"] = ";".join(launcher)
        if call.cuda:
            defines |= _cmake_cuda(call, call.cuda)
        call.add_flags("CMAKE_ARGS", *(f"-D{name}={value}" for name, value in defines.items()))
        _refuse_unfit_flags(call)


def _refuse_unfit_flags(call: Invocation) -> None:
    for variable in ("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS"):
        if unfit := set(call.env.get(variable, "")) & set(";#"):
            message = f"CMake cannot take the {min(unfit)} in {variable}={call.env[variable]}"
            hint = "Put that text in a header."
            raise ConfigError(message, hint, at=call.resolved.location(settings.DEFINES))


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
        call.add_flags("CUDAFLAGS", *clang_toolkit_flags(cuda.toolkit), *call.host_flags(), *own)
    else:
        call.add_flags("CUDAFLAGS", *call.nvcc_flags(cuda))
    return defines
