"""Settings in the terms of meson-python."""

import shlex
from typing import Any

from wheelkiln.config import Project, settings, texts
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
        if call.resolved[settings.JOBS] or not _has_own_job_count(call.cell.project):
            call.config_settings["compile-args"].append(f"-j{call.job_count}")
        call.pass_launcher_and_strip()
        for name, value in _meson_options(call).items():
            call.config_settings["setup-args"].append(f"-D{name}={value}")


def _has_own_job_count(project: Project) -> bool:
    """Return whether pyproject.toml gives Ninja a -j, which a later one would override."""
    value: Any = project.pyproject
    for key in ("tool", "meson-python", "args", "compile"):
        value = value.get(key) if isinstance(value, dict) else None
    return isinstance(value, list) and any(str(word).startswith("-j") for word in value)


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
        # Meson links with nvcc, which gets no LDFLAGS, and would add a stub for its default GPU.
        linkopts = shlex.split(call.env["LDFLAGS"])
        linkopts += texts(tuple(call.resolved.flags_in("LDFLAGS")))
        options["cuda_link_args"] = shlex.join(gpus + nvccflags.link_flags(linkopts))
    return options
