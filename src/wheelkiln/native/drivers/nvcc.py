"""Command lines for CUDA sources, with nvcc and with clang."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from wheelkiln.config import settings
from wheelkiln.config.resolve import Settings
from wheelkiln.config.targets import Target
from wheelkiln.config.values import texts
from wheelkiln.errors import ConfigError, listing
from wheelkiln.gpu.nvidia import capabilities, compatibility
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.native import flags
from wheelkiln.native.build import Build
from wheelkiln.native.flags import Flags
from wheelkiln.native.sources import Source
from wheelkiln.toolchain.cudacompilers import Cuda, clang_toolkit_flags, codes_of, toolkit_objection

# What nvcc neither splits nor hands to its shell with a meaning.
_PLAIN = re.compile(r"[\w@%+=:./-]+", re.ASCII)


def target_codes(target: Target, cuda: Cuda) -> tuple[Code, ...]:
    if not target.capabilities:
        return cuda.codes
    allowed = codes_of(target.capabilities, cuda.toolkit, target.location)
    known = [code for code in allowed if code.architecture in cuda.toolkit.architectures]
    codes = compatibility.narrow(cuda.codes, known or allowed)
    if objection := toolkit_objection(cuda.toolkit, codes, target.location):
        raise ConfigError(
            objection.message, objection.location, "Change this target's capabilities."
        )
    if cuda.by_clang:  # It makes no PTX without the machine code.
        codes = tuple(sorted({*codes, *(code._replace(is_ptx=False) for code in codes)}))
    return codes


def coverage_warning(target: Target, cuda: Cuda) -> str:
    if not (gpus := compatibility.missed(cuda.codes, target_codes(target, cuda))):
        return ""
    return (
        f"{target.location}: {target.name} is limited to {listing(target.capabilities)}, so its"
        f" kernels will fail at launch on {listing(map(capabilities.dotted, gpus))},"
        " which this build is for."
    )


def compile_command(build: Build, cuda: Cuda, target: Target, source: Source, host: Flags) -> Flags:
    """Without the input and output."""
    codes = target_codes(target, cuda)
    own = _clang(build, cuda, codes, host) if cuda.by_clang else _nvcc(build, cuda, codes, host)
    seed = () if cuda.by_clang else _nvcc_seed(build, cuda, source)
    return (*own, *seed, *texts(build.settings[settings.CUDA_COPTS]))


def device_link_command(build: Build, cuda: Cuda, codes: Sequence[Code]) -> Flags:
    return (
        *_nvcc_start(cuda),
        "-dlink",
        "-allow-unsupported-compiler",  # It compiles only a stub of its own.
        "--objdir-as-tempdir",
        *gencodes([code for code in codes if not code.is_ptx] or codes),
        *nvcc_compression(build.settings, cuda),
        "-Xcompiler=-fPIC",
        f"-L{cuda.toolkit.libraries}",
    )


def _nvcc(build: Build, cuda: Cuda, codes: Sequence[Code], host: Flags) -> Flags:
    resolved = build.settings
    return (
        *_nvcc_start(cuda),
        f"-std={flags.standard(build.settings, 'cuda').replace('gnu', 'c')}",
        *gencodes(codes),
        *nvcc_compression(build.settings, cuda),
        *(["-rdc=true"] if resolved[settings.CUDA_SEPARABLE] else []),
        *(["-G"] if resolved[settings.CUDA_DEBUG] else []),
        *through_nvcc(host),
    )


def _nvcc_start(cuda: Cuda) -> Flags:
    options = (word for word in cuda.compiler.command[1:] if word.startswith("-"))
    return (
        cuda.toolkit.nvcc,
        f"-ccbin={cuda.compiler.path}",
        "-Wno-deprecated-gpu-targets",
        *map(_for_host, options),
    )


def gencodes(codes: Sequence[Code]) -> Iterator[str]:
    for name in dict.fromkeys(code.architecture for code in codes):
        kinds = [
            f"{'compute' if c.is_ptx else 'sm'}_{name}" for c in codes if c.architecture == name
        ]
        made = kinds[0] if len(kinds) == 1 else f"[{','.join(kinds)}]"
        yield f"-gencode=arch=compute_{name},code={made}"


def nvcc_compression(resolved: Settings, cuda: Cuda) -> Flags:
    mode = _compression(resolved, cuda)
    return {"default": (), "none": ("--no-compress",)}.get(mode, (f"--compress-mode={mode}",))


def _compression(resolved: Settings, cuda: Cuda) -> str:
    mode = resolved[settings.CUDA_COMPRESS]
    if mode not in ("default", "none") and cuda.toolkit.version < (12, 8):
        raise ConfigError(
            f"cuda.compress: {mode} needs CUDA 12.8 or later, and this is {cuda.toolkit}.",
            resolved.location(settings.CUDA_COMPRESS),
            "Install one: wheelkiln toolchain install cuda-12.9",
        )
    return mode


def through_nvcc(host: Flags) -> Iterator[str]:
    """Macros and folders stay readable where they all can, since their order matters."""
    words = iter(host)
    pairs = [(w, next(words, "")) if w in ("-isystem", "-include") else (w,) for w in words]
    own = [pair for pair in pairs if re.match("-[DI].|-isystem", pair[0])]
    is_plain = all(_PLAIN.fullmatch(word) for pair in own for word in pair)
    for pair in pairs:
        # Given to the host compiler, a header would be included a second time.
        if pair[0] == "-include" or (is_plain and pair in own):
            yield from pair
        else:
            yield from map(_for_host, pair)


def _for_host(flag: str) -> str:
    """nvcc splits the value at commas and then pastes it into a shell command."""
    return "-Xcompiler=" + re.sub(r'([\\,"])', r"\\\1", shlex.quote(flag))


def _nvcc_seed(build: Build, cuda: Cuda, source: Source) -> Flags:
    """nvcc would hash the absolute path, and its process id, into names."""
    name = source.name if _PLAIN.fullmatch(source.name) else os.fsencode(source.name).hex()
    uses_sccache = any("sccache" in word for word in build.settings[settings.LAUNCHER])
    return (
        *([] if uses_sccache else ["--objdir-as-tempdir"]),
        *(flag.format(name) for flag in cuda.toolkit.seed_flags),
    )


def _clang(build: Build, cuda: Cuda, codes: Sequence[Code], host: Flags) -> Flags:
    resolved, mode = build.settings, _compression(build.settings, cuda)
    compressing = (
        () if mode in ("default", "none") else ("--compress-all", f"--compress-mode={mode}")
    )
    fatbinary = ("--compress=false",) if mode == "none" else compressing
    return (
        *cuda.compiler.command,
        *("-x", "cuda", f"-std={flags.standard(build.settings, 'cuda')}"),
        *clang_toolkit_flags(cuda.toolkit),
        *(f"--cuda-gpu-arch=sm_{code.architecture}" for code in codes if not code.is_ptx),
        "--no-cuda-include-ptx=all",
        *(f"--cuda-include-ptx=sm_{code.architecture}" for code in codes if code.is_ptx),
        *(word for option in fatbinary for word in ("-Xcuda-fatbinary", option)),
        *(["-fgpu-rdc", "--no-offload-new-driver"] if resolved[settings.CUDA_SEPARABLE] else []),
        *host,
        *(
            ("-g", "--cuda-noopt-device-debug")
            if resolved[settings.CUDA_DEBUG]
            else ("-Xarch_device", "-g0")
        ),
    )
