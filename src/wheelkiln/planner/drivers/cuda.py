"""What nvcc and clang share as CUDA compilers: the GPU code that a target gets."""

import os
import re

from wheelkiln.config import Settings, Target, settings
from wheelkiln.errors import ConfigError, listing
from wheelkiln.gpu.nvidia import capabilities, compatibility
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.planner.drivers.host import Flags
from wheelkiln.toolchain.cuda.cudacompilers import Cuda, codes_of, toolkit_objection
from wheelkiln.toolchain.libraries.model import Dependency


class CudaDriver:
    def __init__(self, cuda: Cuda, resolved: Settings) -> None:
        self.cuda, self.toolkit, self.settings = cuda, cuda.toolkit, resolved

    def codes(self, target: Target) -> tuple[Code, ...]:
        if not target.capabilities:
            return self.cuda.codes
        allowed = codes_of(target.capabilities, self.toolkit, target.location)
        known = [code for code in allowed if code.architecture in self.toolkit.architectures]
        codes = compatibility.narrow(self.cuda.codes, known or allowed)
        if objection := toolkit_objection(self.toolkit, codes, target.location):
            hint = "Change this target's capabilities."
            raise ConfigError(objection.message, hint, at=objection.location)
        return codes

    def flags_for(self, dependency: Dependency, command: Flags) -> Flags:
        """Less the macros that the command undefines: nvcc keeps no order between -D and -U."""
        if not dependency.cuda_macros:
            return ()
        undefining = r"[ =,](?:-U|--undefine-macro)[ =]?(?:-Xcompiler=)?([\w,]+)"
        undefined = ",".join(re.findall(undefining, " ".join(command))).split(",")
        return tuple(f"-D{name}" for name in dependency.cuda_macros if name not in undefined)

    def coverage_warning(self, target: Target) -> str:
        if not (gpus := compatibility.missed(self.cuda.codes, self.codes(target))):
            return ""
        return (
            f"{target.location}: {target.name} is limited to {listing(target.capabilities)}, so its"
            f" kernels will fail at launch on {listing(map(capabilities.dotted, gpus))},"
            " which this build is for."
        )

    def compression(self) -> str:
        mode = self.settings[settings.CUDA_COMPRESS]
        if mode not in ("default", "none") and self.toolkit.version < (12, 8):
            message = f"cuda.compress: {mode} needs CUDA 12.8 or later, and this is {self.toolkit}."
            hint = f"Install one: wheelkiln toolchain install {self.toolkit.toolchain_for('12.9')}"
            raise ConfigError(message, hint, at=self.settings.location(settings.CUDA_COMPRESS))
        return mode

    def launcher_fault(self, program: str) -> str:
        return "it cannot distribute them" if os.path.basename(program) == "distcc" else ""
