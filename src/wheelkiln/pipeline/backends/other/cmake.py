"""Settings in the terms of scikit-build-core and CMake."""

from wheelkiln.config import settings
from wheelkiln.pipeline.backends.other.backend import OtherBackend
from wheelkiln.pipeline.backends.other.invocation import Invocation
from wheelkiln.planner import cmake

_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "HIPFLAGS", "LDFLAGS")


class CMakeBackend(OtherBackend):
    """scikit-build-core, which takes config settings of its own, and CMake's in CMAKE_ARGS."""

    def translate(self, call: Invocation) -> None:
        call.pass_compilers()
        call.pass_flags()
        call.pass_path_maps("CFLAGS", "CXXFLAGS")
        _pass_config_settings(call)

        launcher = call.take(settings.LAUNCHER)
        if launcher:
            call.env |= cmake.launchers({"c": launcher, "c++": launcher, "cuda": launcher})
        call.take_all(settings.C_STANDARD, settings.CXX_STANDARD)
        defines = cmake.standards(call.resolved)
        if call.gpu_stack and call.gpu_driver:
            call.take_all(*call.gpu_driver.settings_in_cmake)
            defines |= call.gpu_driver.cmake_defines()
            language = cmake.LANGUAGES[call.gpu_stack.language]
            call.add_flags(f"{language}FLAGS", *call.take_gpu_flags(call.gpu_driver))
        call.add_flags("CMAKE_ARGS", *(f"-D{name}={value}" for name, value in defines.items()))

        location = call.resolved.location(settings.DEFINES)
        for variable in _FLAG_VARIABLES:
            cmake.refuse_unfit_flags(variable, call.env.get(variable, ""), location)


def _pass_config_settings(call: Invocation) -> None:
    """Express the build directory, `mode`, `strip` and `abi3` as scikit-build-core's settings."""
    call.config_settings["build-dir"].append(str(call.directory))
    mode = call.take(settings.MODE)
    if mode:
        call.config_settings["cmake.build-type"].append(cmake.BUILD_TYPES[mode])
    strip = call.take(settings.STRIP)
    if strip in ("on", "off"):
        call.config_settings["install.strip"].append("true" if strip == "on" else "false")
    call.take_all(settings.ABI3)
    if call.resolved.abi3:
        call.config_settings["wheel.py-api"].append(call.resolved.abi3.interpreter_tag)
