"""Settings in the terms of scikit-build-core and CMake."""

from wheelkiln.config import settings, texts
from wheelkiln.pipeline.backends.invocation import Invocation
from wheelkiln.pipeline.backends.other import OtherBackend
from wheelkiln.planner.cmake import translation
from wheelkiln.toolchain.cuda.cudacompilers import Cuda, clang_toolkit_flags


class CMakeBackend(OtherBackend):
    def translate(self, call: Invocation) -> None:
        call.pass_compilers()
        call.pass_flags()
        call.config_settings["build-dir"].append(str(call.directory))
        if mode := call.take(settings.MODE):
            call.config_settings["cmake.build-type"].append(translation.BUILD_TYPES[mode])
        if (strip := call.take(settings.STRIP)) in ("on", "off"):
            call.config_settings["install.strip"].append(str(strip == "on").lower())
        if abi3 := call.take(settings.ABI3):
            call.config_settings["wheel.py-api"].append(f"cp{abi3.replace('.', '')}")
        defines = translation.standards(call.take)
        if launcher := call.take(settings.LAUNCHER):
            call.env |= translation.launchers(dict.fromkeys(translation.LANGUAGES, launcher))
        if call.cuda:
            defines |= _cmake_cuda(call, call.cuda)
        if call.hip:
            from wheelkiln.planner.cmake import hip

            defines |= hip.defines(call.hip)
            if standard := defines.get("CMAKE_CXX_STANDARD"):
                defines["CMAKE_HIP_STANDARD"] = standard
            call.add_flags("HIPFLAGS", *call.hip_flags(call.hip))
        call.add_flags("CMAKE_ARGS", *(f"-D{name}={value}" for name, value in defines.items()))
        location = call.resolved.location(settings.DEFINES)
        for variable in ("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "HIPFLAGS", "LDFLAGS"):
            translation.refuse_unfit(variable, call.env.get(variable, ""), location)


def _cmake_cuda(call: Invocation, cuda: Cuda) -> dict[str, object]:
    defines = translation.cuda(call.take, cuda.codes)
    if cuda.by_clang:
        call.take(settings.CUDA_COMPILER)
        call.env["CUDACXX"] = cuda.compiler.path
        own = texts(call.take(settings.CUDA_COPTS) or ())
        call.add_flags("CUDAFLAGS", *clang_toolkit_flags(cuda.toolkit), *call.host_flags(), *own)
    else:
        call.add_flags("CUDAFLAGS", *call.nvcc_flags(cuda))
    return defines
