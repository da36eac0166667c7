"""The machines that a wheel can be for, and each name that tools have for one."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple, Self

from wheelkiln.errors import ConfigError

_WINDOWS_MACHINES = {"win_amd64": "AMD64", "win_arm64": "ARM64", "win32": "x86"}
_FAT_MACOS_MACHINES = {"universal2": ["x86_64", "arm64"], "intel": ["x86_64", "i386"]}


class Platform(NamedTuple):
    cpu: str
    system: str = "linux"
    libc: str = "gnu"

    @classmethod
    def of(cls, cpu: str = "") -> Self:
        """Without a processor, this machine's."""
        return cls(cpu or _own_cpu())

    @property
    def is_host(self) -> bool:
        return self == self.of()

    @property
    def triple(self) -> str:
        return f"{self.cpu}-{self.system}-{self.libc}"

    @property
    def conda_triple(self) -> str:
        return f"{self.cpu}-conda-{self.system}-{self.libc}"

    @property
    def library_directory(self) -> Path:
        return Path("/usr/lib", self.triple)

    def tag(self, glibc: str = "") -> str:
        """With a glibc such as 2_28 or 2.28, its manylinux tag."""
        system = f"manylinux_{glibc.replace('.', '_')}" if glibc else self.system
        return f"{system}_{self.cpu}"

    def runs(self, tag: str) -> bool:
        return tag == "any" or (self.system in tag and tag.endswith(self.cpu))


def machine_markers(platform_tag: str) -> list[dict[str, str]]:
    """Return the marker variables of each kind of machine that a platform tag is for.

    Only a fat macOS tag is for two kinds. A tag that names no known system, such as `any`, is
    judged as on Linux for x86_64, so that every machine gives the same verdict.
    """
    if platform_tag.startswith("win"):
        system = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"}
        machines = [_WINDOWS_MACHINES.get(platform_tag, "AMD64")]
    elif match := re.fullmatch(r"macosx_\d+_\d+_(?P<cpu>\w+)", platform_tag):
        system = {"sys_platform": "darwin", "platform_system": "Darwin", "os_name": "posix"}
        machines = _FAT_MACOS_MACHINES.get(match["cpu"], [match["cpu"]])
    else:
        system = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
        match = re.fullmatch(r"(many|musl)?linux(_\d+_\d+|\d+)?_(?P<cpu>\w+)", platform_tag)
        machines = [match["cpu"] if match else "x86_64"]
    return [{**system, "platform_machine": machine} for machine in machines]


def _own_cpu() -> str:
    """By Linux's name for it, since that is what wheels are built for."""
    if sys.platform == "win32":
        return "aarch64" if "ARM64" in sys.version else "x86_64"
    return os.uname().machine


def refuse_windows(action: str, *hints: str) -> None:
    if sys.platform == "win32":
        raise ConfigError(
            f"{action} needs Linux, and this is Windows.",
            "Run it under WSL, in a Linux container, or in CI: wheelkiln init --ci github",
            *hints,
        )
