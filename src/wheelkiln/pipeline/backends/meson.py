"""Settings in the terms of meson-python."""

import shlex

from wheelkiln.config import settings
from wheelkiln.native.drivers import nvcc
from wheelkiln.native.drivers.host import standard
from wheelkiln.pipeline.backends.invocation import (
    Invocation,
    nvcc_flags,
    pass_compilers,
    pass_flags,
    pass_launcher_and_strip,
)
from wheelkiln.pipeline.backends.other import OtherBackend


class MesonBackend(OtherBackend):
    def translate(self, call: Invocation) -> None:
        pass_compilers(call)
        pass_flags(call)
        call.config_settings["build-dir"].append(str(call.folder))
        options: dict[str, object] = {}
        if mode := call.take(settings.MODE):
            options["buildtype"] = {"opt": "release", "dbg": "debug", "fastbuild": "plain"}[mode]
        for option, language, setting in (
            ("c_std", "c", settings.C_STANDARD),
            ("cpp_std", "c++", settings.CXX_STANDARD),
        ):
            if call.take(setting):
                options[option] = standard(call.resolved, language)
        if jobs := call.take(settings.JOBS):
            call.config_settings["compile-args"].append(f"-j{jobs}")
        if call.cuda:
            options["cuda_args"] = shlex.join(
                (*nvcc.gencodes(call.cuda.codes), *nvcc_flags(call, call.cuda))
            )
            # Meson links with nvcc, which adds a stub for its own default GPU.
            options["cuda_link_args"] = shlex.join(nvcc.gencodes(call.cuda.codes))
        call.config_settings["setup-args"] += (
            f"-D{name}={value}" for name, value in options.items()
        )
        pass_launcher_and_strip(call)
