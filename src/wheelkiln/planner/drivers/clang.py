"""Command lines for CUDA sources with clang."""

import os
import re
from pathlib import Path

from wheelkiln.config import Target, settings, texts
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.planner.drivers.cuda import CudaDriver
from wheelkiln.planner.drivers.host import Flags, standard
from wheelkiln.planner.sources import Source
from wheelkiln.toolchain.cuda.cudacompilers import clang_toolkit_flags


class ClangDriver(CudaDriver):
    def codes(self, target: Target) -> tuple[Code, ...]:
        """It makes no PTX without the machine code."""
        codes = super().codes(target)
        return tuple(sorted({*codes, *(code._replace(is_ptx=False) for code in codes)}))

    def command(self, target: Target, source: Source, flags: Flags) -> Flags:
        codes, mode = self.codes(target), self.compression()
        compressing = ("--compress-all", f"--compress-mode={mode}")
        fatbinary = {"default": (), "none": ("--compress=false",)}.get(mode, compressing)
        is_separable = self.settings[settings.CUDA_SEPARABLE]
        is_debugged = self.settings[settings.CUDA_DEBUG]
        return (
            *self.cuda.compiler.command,
            *("-x", "cuda", f"-std={standard(self.settings, 'c++')}"),
            *clang_toolkit_flags(self.toolkit),
            *(f"--cuda-gpu-arch=sm_{code.architecture}" for code in codes if not code.is_ptx),
            "--no-cuda-include-ptx=all",
            *(f"--cuda-include-ptx=sm_{code.architecture}" for code in codes if code.is_ptx),
            *(word for option in fatbinary for word in ("-Xcuda-fatbinary", option)),
            *(["-fgpu-rdc", "--no-offload-new-driver"] if is_separable else []),
            unit_id(target, source),
            *flags,
            *(["-g", "--cuda-noopt-device-debug"] if is_debugged else ["-Xarch_device", "-g0"]),
            *texts(self.settings[settings.CUDA_COPTS]),
        )

    def path_fault(self, root: Path, source: Source) -> str:
        """clang names its temporary files after the source, and lists them with commas."""
        if unfit := re.search('[,"]', os.path.basename(source.path)):
            return f"clang cannot take {root / source.path}: its fatbinary acts on {unfit[0]}."
        return ""


def unit_id(target: Target, source: Source) -> str:
    """Otherwise clang hashes the absolute path and the whole command into symbols' names."""
    return f"-cuid={target.name}/{source.name}"
