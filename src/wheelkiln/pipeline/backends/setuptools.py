"""Settings in the terms of setuptools, and of PyTorch's extension builder on top of it."""

import re
import shlex

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline.backends.invocation import Invocation
from wheelkiln.pipeline.backends.other import OtherBackend
from wheelkiln.planner.drivers.host import MODE_FLAGS, STANDARDS, standard


class SetuptoolsBackend(OtherBackend):
    def translate(self, call: Invocation) -> None:
        call.pass_compilers()
        call.pass_flags()
        # setuptools does not notice a changed flag or header, so it is made to compile everything.
        config = f"[build]\nbuild_base = {call.directory}\nforce = 1\n".replace("%", "%%")
        call.files[call.directory / "setup.cfg"] = config
        call.env["DIST_EXTRA_CONFIG"] = str(call.directory / "setup.cfg")
        mode = call.take(settings.MODE)
        for variable, language in (("CFLAGS", "c"), ("CXXFLAGS", "c++")):
            is_set = call.take(STANDARDS[language])
            flags = [f"-std={standard(call.resolved, language)}"] if is_set else []
            if flags or mode or variable in call.env:
                # The variable replaces Python's own flags, or in older versions follows them.
                own = shlex.split(call.env.pop(variable, ""))
                call.add_flags(
                    variable, "-O0", "-g0", "-UNDEBUG", *MODE_FLAGS[mode or "opt"], *flags, *own
                )
        if call.cuda:
            if any(
                c.is_ptx and c._replace(is_ptx=False) not in call.cuda.codes
                for c in call.cuda.codes
            ):
                message = "TORCH_CUDA_ARCH_LIST cannot ask for PTX without its machine code."
                raise ConfigError(
                    message,
                    "Write compute_NN.",
                    at=call.resolved.location(settings.CUDA_CAPABILITIES),
                )
            _append_to_nvcc(call, call.nvcc_flags(call.cuda))
        if call.hip:
            call.add_flags("HIPCC_COMPILE_FLAGS_APPEND", *call.hip_flags(call.hip))
        call.pass_launcher_and_strip()


def _append_to_nvcc(call: Invocation, flags: tuple[str, ...]) -> None:
    """nvcc's variable can hold neither a space nor a quote. A file of options can."""
    if any(re.search(r'[\s"\\]', flag) for flag in flags):
        file = call.directory / "nvcc.options"
        if re.search(r'[\s,"]', str(file)):
            message = f"a quoted flag reaches nvcc through {file}, a path that it cannot take."
            raise ConfigError(message, "Move the project, or put that text in a header.")
        call.files[file] = " ".join('"{}"'.format(re.sub(r'([\\"])', r"\\\1", f)) for f in flags)
        flags = (f"--options-file={file}",)
    if flags:
        call.env["NVCC_APPEND_FLAGS"] = " ".join(flags)
