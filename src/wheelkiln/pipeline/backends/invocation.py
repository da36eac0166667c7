"""The variables and config settings with which another backend is called."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheelkiln.config import settings
from wheelkiln.config.settings import Setting
from wheelkiln.config.values import texts
from wheelkiln.errors import Problems
from wheelkiln.gpu.nvidia.capabilities import Code, dotted
from wheelkiln.native.drivers import nvcc
from wheelkiln.native.drivers.host import macro_flags
from wheelkiln.native.drivers.nvcc import NvccDriver
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain import choice, cudasearch
from wheelkiln.toolchain.cudacompilers import Cuda

# What is done to the finished wheel, or is read before any backend runs.
_FOR_ANY_BACKEND = (
    *(settings.SIZE_LIMIT, settings.ENFORCE_SIZE_LIMIT, settings.NAME_SUFFIX),
    *(settings.DEPENDENCIES, settings.MANYLINUX, settings.COMPRESSION, settings.SOURCE_DATE_EPOCH),
    *(settings.LOCAL_VERSION, settings.ENV, settings.BACKEND_ARGS, settings.BUILD_REQUIRES),
)  # fmt: skip
_COMPILER_CHOICES = (settings.CC, settings.CXX, settings.TOOLCHAIN, settings.HOST_COMPILER)


class Invocation:
    """A setting that nothing here has taken is refused, so none is ignored."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.resolved = cell, cell.settings
        self.folder = cell.root / cell.build_folder / "backend"
        self.env = {"SOURCE_DATE_EPOCH": str(cell.settings[settings.SOURCE_DATE_EPOCH])}
        self.config_settings: dict[str, list[str]] = defaultdict(list)
        self.files: dict[Path, str] = {}
        self.cuda: Cuda | None = None
        self.description = ""
        self._taken: set[Setting[Any]] = set(_FOR_ANY_BACKEND)

    def take(self, setting: Setting[Any]) -> Any:
        """Its value if the user set it, and otherwise None: the project's own default holds."""
        self._taken.add(setting)
        return self.resolved[setting] if self.resolved.location(setting) else None

    def add_flags(self, variable: str, *flags: str) -> None:
        if flags:
            self.env[variable] = f"{self.env.get(variable, '')} {shlex.join(flags)}".strip()

    def finish(self) -> None:
        problems = Problems()
        for setting in settings.BY_KEY.values():
            if setting not in self._taken and self.resolved[setting] != setting.default:
                problems.add(
                    f"{setting.key} cannot be passed on to {self.cell.project.backend}.",
                    self.resolved.location(setting),
                    "Remove it, and say it in that backend's own way, with env or backend_args.",
                )
        problems.raise_any()
        self.env |= self.resolved.variables
        for argument in self.resolved[settings.BACKEND_ARGS]:
            key, _, value = argument.partition("=")
            self.config_settings[key].append(value)


def pass_compilers(call: Invocation) -> None:
    switch = call.take(settings.CUDA_ENABLE)
    has_cuda = switch == "on" or (
        switch == "auto" and cudasearch.is_available(call.cell.env, call.resolved)
    )
    call.env["WHEELKILN_CUDA"] = str(int(has_cuda))
    # TensorRT is asked for on behalf of targets, and such a project declares none.
    call.take(settings.TENSORRT_ENABLE)
    if not has_cuda:
        for setting in (s for key, s in settings.BY_KEY.items() if key.startswith("cuda.")):
            call.take(setting)
    if call.cell.platform.is_host:
        call.take(settings.CPU)
    is_named = [call.take(setting) for setting in _COMPILER_CHOICES]
    if not (
        has_cuda
        or any(is_named)
        or call.resolved[settings.MANYLINUX]
        or call.resolved[settings.LAUNCHER]
    ):
        return
    toolchain = choice.choose(
        call.cell.env, call.resolved, {"c", "c++", *(["cuda"] if has_cuda else [])}
    )
    call.cuda, call.description = toolchain.cuda, f"Using {toolchain}"
    for variable, language in (("CC", "c"), ("CXX", "c++")):
        call.add_flags(variable, *toolchain.host.compilers[language].command)
    if toolchain.host.recipe:
        call.add_flags("LDFLAGS", "-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL")
    if call.cuda:
        _cuda(call, call.cuda)


def _cuda(call: Invocation, cuda: Cuda) -> None:
    for setting in (settings.CUDA_VERSION, settings.CUDA_ROOT, settings.CUDA_CAPABILITIES):
        call.take(setting)
    toolkit = cuda.toolkit
    call.env |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), toolkit.root)
    call.env |= dict.fromkeys(("CUDAHOSTCXX", "NVCC_CCBIN"), cuda.compiler.path)
    call.env |= {"CUDACXX": toolkit.nvcc, "PATH": os.path.dirname(toolkit.nvcc)}
    # nvcc from PyPI looks for its libraries in lib64, and has them in lib.
    call.env["LIBRARY_PATH"] = os.pathsep.join(
        filter(None, (toolkit.libraries, call.cell.env.variables.get("LIBRARY_PATH")))
    )
    call.env["CUDAARCHS"] = ";".join(
        _spelled(cuda.codes, "{n}{s}-real", "{n}{s}", "{n}{s}-virtual")
    )
    call.env["TORCH_CUDA_ARCH_LIST"] = ";".join(
        _spelled(cuda.codes, "{d}{s}", "{d}{s}+PTX", "{d}{s}+PTX")
    )


def _spelled(codes: tuple[Code, ...], sass: str, both: str, ptx: str) -> Iterator[str]:
    for number, suffix in dict.fromkeys(code[:2] for code in codes):
        kinds = {code.is_ptx for code in codes if code[:2] == (number, suffix)}
        form = both if len(kinds) == 2 else ptx if True in kinds else sass
        yield form.format(n=number, s=suffix, d=dotted(number))


def host_flags(call: Invocation) -> tuple[str, ...]:
    return (
        *macro_flags(call.take(settings.DEFINES) or {}),
        *texts(call.take(settings.COPTS) or ()),
    )


def pass_flags(call: Invocation) -> None:
    call.add_flags("CFLAGS", *host_flags(call), *texts(call.take(settings.CONLYOPTS) or ()))
    call.add_flags("CXXFLAGS", *host_flags(call), *texts(call.take(settings.CXXOPTS) or ()))
    call.add_flags("LDFLAGS", *texts(call.take(settings.LINKOPTS) or ()))
    call.env["CPPFLAGS"] = ""  # It is among the flags above already.
    if jobs := call.take(settings.JOBS):
        call.env |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs))
    if tensorrt := call.take(settings.TENSORRT_ROOT):
        call.env["TensorRT_ROOT"] = str(call.cell.env.folder(tensorrt))


def nvcc_flags(call: Invocation, cuda: Cuda) -> tuple[str, ...]:
    call.take(settings.CUDA_COMPRESS)
    return (
        *NvccDriver(cuda, call.resolved).compression_flags(),
        *(["-G"] if call.take(settings.CUDA_DEBUG) else []),
        *nvcc.through_nvcc(host_flags(call)),
        *texts(call.take(settings.CUDA_COPTS) or ()),
    )


def pass_launcher_and_strip(call: Invocation) -> None:
    if launcher := call.take(settings.LAUNCHER):
        call.env |= {name: f"{shlex.join(launcher)} {call.env[name]}" for name in ("CC", "CXX")}
    if call.take(settings.STRIP) == "on":
        call.add_flags("LDFLAGS", "-s")
