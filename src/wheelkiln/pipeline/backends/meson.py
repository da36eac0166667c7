"""Settings in the terms of meson-python."""

import shlex

from wheelkiln.config import settings
from wheelkiln.pipeline.backends.invocation import Invocation
from wheelkiln.pipeline.backends.other import OtherBackend
from wheelkiln.planner.drivers import nvcc
from wheelkiln.planner.drivers.host import STANDARDS, standard


class MesonBackend(OtherBackend):
    def translate(self, call: Invocation) -> None:
        call.pass_compilers()
        call.pass_flags()
        call.config_settings["build-dir"].append(str(call.directory))
        options: dict[str, object] = {}
        if mode := call.take(settings.MODE):
            options["buildtype"] = {"opt": "release", "dbg": "debug", "fastbuild": "plain"}[mode]
        for option, language in (("c_std", "c"), ("cpp_std", "c++")):
            if call.take(STANDARDS[language]):
                options[option] = standard(call.resolved, language)
        if jobs := call.take(settings.JOBS):
            call.config_settings["compile-args"].append(f"-j{jobs}")
        if call.cuda:
            options["cuda_args"] = shlex.join(
                (*nvcc.gencodes(call.cuda.codes), *call.nvcc_flags(call.cuda))
            )
            # Meson links with nvcc, which adds a stub for its own default GPU.
            options["cuda_link_args"] = shlex.join(nvcc.gencodes(call.cuda.codes))
        call.config_settings["setup-args"] += (
            f"-D{name}={value}" for name, value in options.items()
        )
        call.pass_launcher_and_strip()
