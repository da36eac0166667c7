"""Has auditwheel certify a wheel's binaries as manylinux, and bundle what they need."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln import process
from wheelkiln.binary.elf import ELF_MAGIC
from wheelkiln.cache import Files, cached
from wheelkiln.config import Settings, settings, texts
from wheelkiln.errors import WheelkilnError
from wheelkiln.platforms import refuse_windows
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.wheel import tags
from wheelkiln.wheel.archive import open_archive
from wheelkiln.wheel.members import Source, opened
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.writer import write_wheel


class Repair(NamedTuple):
    env: BuildEnv
    settings: Settings
    work: Path
    unbundled: Sequence[str]
    library_directories: Sequence[Path] = ()
    link_arguments: Sequence[str] = ()

    def __call__(self, wheel: Wheel) -> Wheel:
        if not self._glibc or wheel.name.platforms == ["any"]:
            return wheel
        binaries = {name: source for name, source in wheel.members.items() if _is_elf(source)}
        # auditwheel gets only the binaries, and not deflated: the real wheel is packed once.
        probe = wheel._replace(members={**binaries, **wheel.dist_info})
        key = ("repair", self.work, self._glibc, str(wheel.name), sorted(binaries), self._excluded)
        file_name, names = cached(key, lambda: self._repair(probe, list(binaries.values())))
        repaired = {name: self.work / "files" / name for name in names}
        return Wheel(WheelName.parse(file_name), wheel.info, {**wheel.members, **repaired})

    @property
    def _glibc(self) -> str:
        return self.settings[settings.MANYLINUX]

    @property
    def _excluded(self) -> list[str]:
        return [*self.unbundled, *self.settings[settings.PROVIDED_LIBS]]

    @property
    def _searched(self) -> list[str]:
        """The linker's directories first: what is bundled must be what was linked."""
        variables = self.settings.variables
        flags = (*self.link_arguments, *texts(self.settings[settings.LINKOPTS]))
        linked = _linker_directories((*flags, *variables.get("LDFLAGS", "").split()))
        paths = [variables.get(name, "") for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH")]
        listed = os.pathsep.join((*paths, self.env.variables.get("LD_LIBRARY_PATH", "")))
        directories = (*linked, *map(str, self.library_directories), *listed.split(os.pathsep))
        return list(
            dict.fromkeys(str(self.env.root / directory) for directory in directories if directory)
        )

    def _repair(self, probe: Wheel, binaries: list[Source]) -> tuple[Any, Files | None]:
        shutil.rmtree(self.work, ignore_errors=True)
        unrepaired = write_wheel(probe, self.work, epoch=0, compression="none", copies=True)
        path = self._auditwheel(unrepaired)
        # Another backend's WHEEL file has the tags in it, so auditwheel's version is taken.
        is_ours = f"{probe.info}/WHEEL" not in probe.members
        with open_archive(path) as archive:
            repaired = Wheel.read(archive)
            unwanted = {*probe.dist_info, f"{probe.info}/WHEEL"} if is_ours else set()
            names = [name for name in repaired.members if name not in unwanted]
            for name in names:
                _unpack(repaired.members[name], self.work / "files" / name, is_ours)
        path.unlink()
        watched = [*filter(Path.is_file, self.work.rglob("*")), *binaries]
        # A bundled library can change unseen.
        can_cache = is_ours and set(names) <= probe.members.keys()
        name = str(self._narrowed(repaired.name) if is_ours else repaired.name)
        return [name, names], list(map(str, watched)) if can_cache else None

    def _auditwheel(self, probe: Path) -> Path:
        refuse_windows("Certifying binaries as manylinux")
        """Into a new directory, since a failed repair can leave a wheel behind."""
        options = [f"--exclude={pattern}" for pattern in self._excluded]
        # auditwheel can be asked for a given tag only on its own processor.
        if self._glibc != "auto" and self.settings.platform.is_host:
            options += ("--plat", self.settings.platform.tag(self._glibc), "--only-plat")
        patchelf = os.path.dirname(process.program("patchelf"))
        variables = {
            "PATH": os.pathsep.join((patchelf, *self.env.path)),
            "AUDITWHEEL_LD_LIBRARY_PATH": os.pathsep.join(self._searched),
        }
        command = (sys.executable, "-m", "auditwheel", "repair", "-z", "0", *options)
        answer = process.run((*command, "-w", self.work / "out", probe), env=variables)
        probe.unlink()
        if unfound := re.search(r'library "(.+)" could not be located', answer.output):
            raise self._not_found(unfound[1])
        if answer.status:
            raise self._refusal(answer.output.splitlines()[-1].rpartition(" error: ")[2])
        return next((self.work / "out").glob("*.whl"))

    def _narrowed(self, name: WheelName) -> WheelName:
        """With exactly the tag that was asked for."""
        if self._glibc == "auto":
            return name
        certified = ".".join(name.platforms)
        if min(map(int, re.findall(r"manylinux_2_(\d+)", certified))) > int(self._glibc[2:]):
            raise self._refusal(f"its symbols make it {certified}.")
        return name._replace(
            tags=tags.on_platform(name.tags, self.settings.platform.tag(self._glibc))
        )

    def _not_found(self, library: str) -> WheelkilnError:
        return WheelkilnError(
            f"{library} must be bundled into a manylinux wheel, and was not found.",
            "Name its directory: as -LDIRECTORY in linkopts, or in LD_LIBRARY_PATH.",
            f"If the user's machine or another wheel has it: provided_libs: [{library}]",
            at=self.settings.location(settings.MANYLINUX),
        )

    def _refusal(self, reason: str) -> WheelkilnError:
        recipe = "cuda-12.9" if self.settings[settings.CUDA_ENABLE] == "on" else "cpu"
        recipe = recipe if self.settings.platform.is_host else "arm"
        return WheelkilnError(
            f"auditwheel does not certify the wheel as manylinux {self._glibc}:",
            reason,
            f"To build for an old glibc: wheelkiln toolchain install {recipe}",
            "or take the tag that it has: --set manylinux=auto",
            at=self.settings.location(settings.MANYLINUX),
        )


def _linker_directories(arguments: Sequence[str]) -> Iterator[str]:
    """Those of -L and -rpath-link, and of the shared libraries that are named by their paths."""
    words = [w for a in arguments for w in (a.split(",")[1:] if a.startswith("-Wl,") else [a])]
    for before, word in pairwise(("", *words)):
        if before in ("-L", "--library-path", "-rpath-link"):
            yield word
        elif joined := re.fullmatch(r"(?:-L|--library-path=|-rpath-link=)(.+)", word):
            yield joined[1]
        elif before != "-o" and re.fullmatch(r"[^-].*/[^/]+\.so(\.\d+)*", word):
            yield os.path.dirname(word)


def _unpack(source: Source, path: Path, is_ours: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with opened(source) as content, path.open("wb") as file:
        shutil.copyfileobj(content.stream, file)
    is_binary = _is_elf(path)
    path.chmod(0o755 if is_ours and is_binary else content.mode)
    if is_binary:
        _drop_absolute_rpaths(path)


def _drop_absolute_rpaths(binary: Path) -> None:
    """auditwheel leaves them, and they name directories of the build machine."""
    patchelf = process.program("patchelf")
    listed = process.run((patchelf, "--print-rpath", binary)).stdout.strip().split(":")
    if (kept := [path for path in listed if not path.startswith("/")]) != listed:
        process.check((patchelf, "--remove-rpath", binary))
        if kept:
            process.check((patchelf, "--force-rpath", "--set-rpath", ":".join(kept), binary))


def _is_elf(source: Source) -> bool:
    with opened(source) as content:
        return content.stream.read(len(ELF_MAGIC)) == ELF_MAGIC
