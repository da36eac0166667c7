"""The variables and config settings with which another backend is called."""

import os
import shlex
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheelkiln import process
from wheelkiln.config import settings, texts
from wheelkiln.config.environment import is_variable
from wheelkiln.config.settings import Setting
from wheelkiln.config.variables import NVCC_FLAGS, holds_flags
from wheelkiln.errors import Problem, Problems
from wheelkiln.gpu.nvidia.capabilities import spelled_as
from wheelkiln.pipeline.cell import Cell
from wheelkiln.planner.cmake import translation
from wheelkiln.planner.drivers import nvcc
from wheelkiln.planner.drivers.host import macro_flags
from wheelkiln.planner.drivers.nvcc import NvccDriver
from wheelkiln.planner.validation import check_gpu_flags
from wheelkiln.toolchain import choice
from wheelkiln.toolchain.buildenv import tool_variables
from wheelkiln.toolchain.choice import Toolchain
from wheelkiln.toolchain.cuda import cudasearch
from wheelkiln.toolchain.cuda.cudacompilers import Cuda

if TYPE_CHECKING:
    from wheelkiln.toolchain.rocm.hipcompilers import Hip

_ROCM_DIRECTORIES = ("ROCM_PATH", "ROCM_HOME", "HIP_PATH")
_COMPILER_CHOICES = (settings.CC, settings.CXX, settings.TOOLCHAIN, settings.HOST_COMPILER)


class Invocation:
    """A setting that nothing here has taken is refused, so none is ignored."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.resolved = cell, cell.settings
        self.directory = cell.root / cell.build_directory / "backend"
        self.env: dict[str, str] = {}
        self.config_settings: dict[str, list[str]] = defaultdict(list)
        self.files: dict[Path, str] = {}
        self.toolchain: Toolchain | None = None
        self.warnings: list[Problem] = []
        self._taken: set[Setting[Any]] = {s for s in settings.BY_KEY.values() if s.for_any_backend}

    @property
    def cuda(self) -> Cuda | None:
        return self.toolchain.cuda if self.toolchain else None

    @property
    def hip(self) -> "Hip | None":
        return self.toolchain.hip if self.toolchain else None

    @property
    def variables(self) -> process.Changes:
        return {**tool_variables(self.resolved), "PWD": str(self.cell.root), **self.env}

    def take(self, setting: Setting[Any]) -> Any:
        """Its value if the user set it, and otherwise None: the project's own default holds."""
        self._taken.add(setting)
        return self.resolved[setting] if self.resolved.location(setting) else None

    def add_flags(self, variable: str, *flags: str) -> None:
        if flags:
            self.env[variable] = f"{self.env.get(variable, '')} {shlex.join(flags)}".strip()

    def pass_compilers(self) -> None:
        switch = self.take(settings.CUDA_ENABLE)
        has_cuda = switch == "on" or (
            switch == "auto"
            and self.resolved[settings.ROCM_ENABLE] != "on"
            and cudasearch.is_available(self.cell.env, self.resolved)
        )
        self.env["WHEELKILN_CUDA"] = str(int(has_cuda))
        has_rocm = self._takes_rocm(has_cuda=has_cuda)
        # TensorRT is asked for on behalf of targets, and such a project declares none.
        self.take(settings.TENSORRT_ENABLE)
        if not has_cuda:
            for setting in (s for key, s in settings.BY_KEY.items() if key.startswith("cuda.")):
                self.take(setting)
        if self.cell.platform.is_host:
            self.take(settings.CPU)
        is_named = [self.take(setting) for setting in _COMPILER_CHOICES]
        if not (
            has_cuda
            or has_rocm
            or any(is_named)
            or self.resolved[settings.MANYLINUX]
            or self.resolved[settings.LAUNCHER]
        ):
            return
        self.toolchain = toolchain = choice.choose(
            self.cell.env, self.resolved, {"c", "c++", *["cuda"] * has_cuda, *["hip"] * has_rocm}
        )
        for variable, language in (("CC", "c"), ("CXX", "c++")):
            self.add_flags(variable, *toolchain.host.compilers[language].command)
        if toolchain.host.recipe or (self.hip and "-conda-" in toolchain.host.main.path):
            self.add_flags("LDFLAGS", "-static-libstdc++", "-Wl,--exclude-libs,ALL")
        if self.cuda:
            self._pass_cuda(self.cuda)

    def pass_flags(self) -> None:
        self.add_flags("CFLAGS", *self.host_flags(), *texts(self.take(settings.CONLYOPTS) or ()))
        self.add_flags("CXXFLAGS", *self.host_flags(), *texts(self.take(settings.CXXOPTS) or ()))
        self.add_flags("LDFLAGS", *texts(self.take(settings.LINKOPTS) or ()))
        self.env["CPPFLAGS"] = ""  # It is among the flags above already.
        if jobs := self.take(settings.JOBS):
            self.env |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs))
        if tensorrt := self.take(settings.TENSORRT_ROOT):
            self.env["TensorRT_ROOT"] = str(self.cell.env.directory(tensorrt))

    def pass_launcher_and_strip(self) -> None:
        if launcher := self.take(settings.LAUNCHER):
            self.env |= {name: f"{shlex.join(launcher)} {self.env[name]}" for name in ("CC", "CXX")}
        if self.take(settings.STRIP) == "on":
            self.add_flags("LDFLAGS", "-s")

    def host_flags(self) -> tuple[str, ...]:
        defines, copts = self.take(settings.DEFINES), self.take(settings.COPTS)
        return (*macro_flags(defines or {}), *texts(copts or ()))

    def nvcc_flags(self, cuda: Cuda) -> tuple[str, ...]:
        self.take(settings.CUDA_COMPRESS)
        return (
            *NvccDriver(cuda, self.resolved).compression_flags(),
            *(["-G"] if self.take(settings.CUDA_DEBUG) else []),
            *nvcc.through_nvcc(self.host_flags()),
            *texts(self.take(settings.CUDA_COPTS) or ()),
        )

    def hip_flags(self, hip: "Hip") -> tuple[str, ...]:
        """For a backend that has a way to pass on rocm.targets."""
        for setting in (settings.ROCM_TARGETS, settings.ROCM_COMPRESS, settings.ROCM_COPTS):
            self.take(setting)
        self.env |= dict.fromkeys(_ROCM_DIRECTORIES, str(hip.rocm.root))
        self.env["PYTORCH_ROCM_ARCH"] = ";".join(hip.targets)
        return (*hip.place_flags, *self.host_flags(), *hip.option_flags(self.resolved))

    def _takes_rocm(self, *, has_cuda: bool) -> bool:
        is_on = False
        if self.take(settings.ROCM_ENABLE) in ("on", "auto"):
            from wheelkiln.toolchain.rocm import rocmsearch

            is_on = rocmsearch.is_wanted(self.cell.env, self.resolved, has_cuda=has_cuda)
        self.env["WHEELKILN_ROCM"] = str(int(is_on))
        every = (s for key, s in settings.BY_KEY.items() if key.startswith("rocm."))
        for setting in (settings.ROCM_ROOT, settings.ROCM_VERSION) if is_on else every:
            self.take(setting)
        return is_on

    def _pass_cuda(self, cuda: Cuda) -> None:
        for setting in (settings.CUDA_VERSION, settings.CUDA_ROOT, settings.CUDA_CAPABILITIES):
            self.take(setting)
        toolkit = cuda.toolkit
        self.env |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), toolkit.root)
        self.env |= dict.fromkeys(("CUDAHOSTCXX", "NVCC_CCBIN"), cuda.compiler.path)
        self.env |= {"CUDACXX": toolkit.nvcc, "PATH": os.path.dirname(toolkit.nvcc)}
        # nvcc from PyPI looks for its libraries in lib64, and has them in lib.
        self.env["LIBRARY_PATH"] = toolkit.libraries
        self.env["CUDAARCHS"] = translation.architectures(cuda.codes)
        self.env["TORCH_CUDA_ARCH_LIST"] = ";".join(
            spelled_as(cuda.codes, "{d}{s}", "{d}{s}+PTX", "{d}{s}+PTX")
        )

    def finish(self) -> None:
        problems = Problems()
        self._refuse_untaken(problems)
        if self.cuda:
            flags = self.resolved.flags_in(*NVCC_FLAGS, "CUDAFLAGS", "CUFLAGS")
            check_gpu_flags(self.resolved, (*self.resolved[settings.CUDA_COPTS], *flags), problems)
        if self.hip:
            check_gpu_flags(self.resolved, self.resolved[settings.ROCM_COPTS], problems)
        problems.raise_any()
        for name, text in self.resolved.variables.items():
            self._declare(name, text)
        for argument in self.resolved[settings.BACKEND_ARGS]:
            key, _, value = argument.partition("=")
            self.config_settings[key].append(value)

    def _refuse_untaken(self, problems: Problems) -> None:
        """A variable such as CFLAGS needs no translation: the backend finds it where it is."""
        for setting in (s for s in settings.BY_KEY.values() if s not in self._taken):
            value, effective, _ = self.resolved.entries[setting.key]
            stated = [each.location for each in effective if not is_variable(each.location)]
            if stated and value != setting.default:
                message = f"{setting.key} cannot be passed on to {self.cell.project.backend}."
                hint = "Remove it, and say it in that backend's own way, with env or backend_args."
                problems.add(message, hint, at=stated[-1])

    def _declare(self, name: str, text: str) -> None:
        """Joins an entry of `env` to the translated settings. The shell's gives way to them."""
        location, translated = self.resolved.variable_location(name), self.env.get(name, "")
        weak, strong = (text, translated) if is_variable(location) else (translated, text)
        if name.endswith("PATH") and name not in ("CUDA_PATH", *_ROCM_DIRECTORIES):
            self.env[name] = os.pathsep.join(filter(None, (strong, weak)))
        elif holds_flags(name):
            self.env[name] = f"{weak} {strong}".strip()
        else:
            self.env[name] = strong if translated else text
            if translated and weak != strong:
                rival = "the other settings give" if is_variable(location) else "env gives"
                message = f"{name} is {strong}, as {rival} it, and not {weak}."
                self.warnings.append(Problem(message, location))
