"""Command lines for CUDA sources with nvcc, and for linking device code."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelkiln import process
from wheelkiln.cache import cached
from wheelkiln.config import Target, settings, texts
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.planner.drivers.cuda import CudaDriver
from wheelkiln.planner.drivers.host import Flags, standard
from wheelkiln.planner.sources import Source
from wheelkiln.toolchain.hosts.compilers import dotted, parse_version
from wheelkiln.toolchain.libraries.model import Dependency

# What nvcc neither splits nor hands to its shell with a meaning.
_PLAIN = re.compile(r"[\w@%+=:./-]+", re.ASCII)


class NvccDriver(CudaDriver):
    def command(self, target: Target, source: Source, flags: Flags) -> Flags:
        return (
            *self._start(),
            f"-std={standard(self.settings, 'c++').replace('gnu', 'c')}",
            *gencodes(self.codes(target)),
            *self.compression_flags(),
            *(["-rdc=true"] if self.settings[settings.CUDA_SEPARABLE] else []),
            *(["-G"] if self.settings[settings.CUDA_DEBUG] else []),
            *through_nvcc(flags),
            *self._seed(source),
            *texts(self.settings[settings.CUDA_COPTS]),
        )

    def flags_for(self, dependency: Dependency, command: Flags) -> Flags:
        return (*super().flags_for(dependency, command), *dependency.nvcc_options)

    def device_link_command(self, codes: Sequence[Code]) -> Flags:
        return (
            *self._start(),
            "-dlink",
            "-allow-unsupported-compiler",  # It compiles only a stub of its own.
            "--objdir-as-tempdir",
            *gencodes([code for code in codes if not code.is_ptx] or codes),
            *self.compression_flags(),
            "-Xcompiler=-fPIC",
            f"-L{self.toolkit.libraries}",
        )

    def compression_flags(self) -> Flags:
        mode = self.compression()
        return {"default": (), "none": ("--no-compress",)}.get(mode, (f"--compress-mode={mode}",))

    def temporary_directory_flags(self) -> Flags:
        """They keep nvcc's process id out of names. sccache cannot take them."""
        is_cached = any("sccache" in word for word in self.settings[settings.LAUNCHER])
        return () if is_cached else ("--objdir-as-tempdir",)

    def path_fault(self, root: Path, source: Source) -> str:
        """nvcc puts paths between double quotes in a shell command, and escapes nothing."""
        unfit = re.search(r'[$`"\\]', source.path) or re.search(r"`|\$[({]", str(root))
        return (
            f"nvcc cannot take {root / source.path}: its shell acts on {unfit[0]}." if unfit else ""
        )

    def launcher_fault(self, program: str) -> str:
        if os.path.basename(program) == "sccache" and self.toolkit.version >= (13, 5):
            ask = (program, "--version")
            version = parse_version(cached(ask, lambda: (process.run(ask).stdout, [program])))
            if version[:2] <= (0, 16):
                return f"sccache {dotted(version)} fails with nvcc {dotted(self.toolkit.version)}"
        return super().launcher_fault(program)

    def _start(self) -> Flags:
        host = self.cuda.compiler
        options = (_for_host(word) for word in host.command[1:] if word.startswith("-"))
        start = (self.toolkit.nvcc, f"-ccbin={host.path}", *self._target_directory())
        return (*start, "-Wno-deprecated-gpu-targets", *options)

    def _target_directory(self) -> Flags:
        """For another processor, nvcc would look for its headers in a directory of that name."""
        targets = f"{self.toolkit.root}/targets"
        if not (self.toolkit.cross_cpu and os.path.isdir(targets)):
            return ()
        return (f"--target-directory={os.path.relpath(self.toolkit.target, targets)}",)

    def _seed(self, source: Source) -> Iterator[str]:
        """nvcc would hash the absolute path, and its process id, into names."""
        name = source.name if _PLAIN.fullmatch(source.name) else os.fsencode(source.name).hex()
        yield from self.temporary_directory_flags()
        yield from (flag.format(name) for flag in self.toolkit.seed_flags)


def gencodes(codes: Sequence[Code]) -> Iterator[str]:
    for name in dict.fromkeys(code.architecture for code in codes):
        kinds = [
            f"{'compute' if c.is_ptx else 'sm'}_{name}" for c in codes if c.architecture == name
        ]
        made = kinds[0] if len(kinds) == 1 else f"[{','.join(kinds)}]"
        yield f"-gencode=arch=compute_{name},code={made}"


def through_nvcc(host: Flags) -> Iterator[str]:
    """Macros and directories stay readable where they all can, since their order matters."""
    words = iter(host)
    pairs = [(w, next(words, "")) if w in ("-isystem", "-include") else (w,) for w in words]
    own = {pair for pair in pairs if re.match("-[DI].|-isystem", pair[0])}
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
