"""Settings in the terms of meson-python."""

import shlex

from wheelkiln.config import settings
from wheelkiln.pipeline.backends.other.backend import OtherBackend
from wheelkiln.pipeline.backends.other.invocation import Invocation
from wheelkiln.planner.gnu import compiler as gnu
from wheelkiln.planner.stacks import nvccflags
from wheelkiln.planner.stacks.cudadrivers import CudaDriver

_BUILD_TYPES = {"opt": "release", "dbg": "debug", "fastbuild": "plain"}
_STANDARD_OPTIONS = {"c": "c_std", "c++": "cpp_std"}


class MesonBackend(OtherBackend):
    """meson-python, which takes Meson's options as config settings. Meson has no HIP."""

    def translate(self, call: Invocation) -> None:
        call.pass_compilers()
        call.pass_flags()
        call.pass_path_maps("CPPFLAGS")
        call.config_settings["build-dir"].append(str(call.directory))
        jobs = call.take(settings.JOBS)
        if jobs:
            call.config_settings["compile-args"].append(f"-j{jobs}")
        for name, value in _meson_options(call).items():
            call.config_settings["setup-args"].append(f"-D{name}={value}")
        call.pass_launcher_and_strip()


def _meson_options(call: Invocation) -> dict[str, str]:
    """Return Meson's options for the mode, the standards and CUDA, by name."""
    options = {}
    mode = call.take(settings.MODE)
    if mode:
        options["buildtype"] = _BUILD_TYPES[mode]
    for language, option in _STANDARD_OPTIONS.items():
        if call.take(gnu.STANDARD_SETTINGS[language]):
            options[option] = gnu.standard(call.resolved, language)
    if isinstance(call.gpu_driver, CudaDriver):
        gpus = nvccflags.gencode_flags(call.gpu_driver.cuda.codes)
        options["cuda_args"] = shlex.join(gpus + call.take_gpu_flags(call.gpu_driver))
        # Meson links with nvcc, which would add a stub for its own default GPU.
        options["cuda_link_args"] = shlex.join(gpus)
    return options
