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
    """A platform is the architecture, operating system and C library that a wheel is built for."""

    cpu: str  # the architecture as Linux names it, such as x86_64 or aarch64
    system: str = "linux"
    libc: str = "gnu"

    @classmethod
    def of(cls, cpu: str = "") -> Self:
        """Return the Linux platform with this architecture, or by default with this machine's."""
        return cls(cpu or _host_architecture())

    @property
    def is_host(self) -> bool:
        """Return whether this is the platform that this machine builds for by default."""
        return self == self.of()

    @property
    def triple(self) -> str:
        """Return the name that GNU tools have for the platform, such as aarch64-linux-gnu."""
        return f"{self.cpu}-{self.system}-{self.libc}"

    @property
    def conda_triple(self) -> str:
        """Return the prefix of conda-forge's compilers, such as aarch64-conda-linux-gnu."""
        return f"{self.cpu}-conda-{self.system}-{self.libc}"

    @property
    def library_directory(self) -> Path:
        """Return where Debian keeps the platform's libraries, such as /usr/lib/x86_64-linux-gnu."""
        return Path("/usr/lib", self.triple)

    def tag(self, glibc: str = "") -> str:
        """Return the platform's wheel tag, such as linux_x86_64.

        With a glibc version such as 2_28 or 2.28, return its manylinux tag instead.
        """
        if not glibc:
            return f"{self.system}_{self.cpu}"
        glibc_in_tag = glibc.replace(".", "_")
        return f"manylinux_{glibc_in_tag}_{self.cpu}"

    def runs(self, tag: str) -> bool:
        """Return whether a wheel's platform tag fits this system and architecture.

        The C library is not compared.
        """
        if tag == "any":
            return True
        return self.system in tag and tag.endswith(self.cpu)


def machine_markers(platform_tag: str) -> list[dict[str, str]]:
    """Return the marker variables of each kind of machine that a platform tag is for.

    Only a fat macOS tag is for two kinds. A tag that names no known system, such as `any`, is
    judged as on Linux for x86_64, so that every machine gives the same verdict.
    """
    macos_tag = re.fullmatch(r"macosx_\d+_\d+_(?P<cpu>\w+)", platform_tag)
    if platform_tag.startswith("win"):
        system = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"}
        machines = [_WINDOWS_MACHINES.get(platform_tag, "AMD64")]
    elif macos_tag:
        system = {"sys_platform": "darwin", "platform_system": "Darwin", "os_name": "posix"}
        machines = _FAT_MACOS_MACHINES.get(macos_tag["cpu"], [macos_tag["cpu"]])
    else:
        system = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
        # Such tags are linux_x86_64, manylinux2014_x86_64 and musllinux_1_2_aarch64.
        linux_tag = re.fullmatch(r"(many|musl)?linux(_\d+_\d+|\d+)?_(?P<cpu>\w+)", platform_tag)
        machines = [linux_tag["cpu"] if linux_tag else "x86_64"]
    return [{**system, "platform_machine": machine} for machine in machines]


# The rest of this module depends on the system that wheelkiln itself runs on.


def _host_architecture() -> str:
    """Return this machine's architecture by Linux's name, since wheels are built for Linux."""
    if sys.platform == "win32":
        return "aarch64" if "ARM64" in sys.version else "x86_64"
    return os.uname().machine


def refuse_windows(action: str, *hints: str | None) -> None:
    """Raise ConfigError if this is Windows, saying that `action` needs Linux."""
    if sys.platform == "win32":
        raise ConfigError(
            f"{action} needs Linux, and this is Windows.",
            "Run it under WSL, in a Linux container, or in CI: wheelkiln init --ci github",
            *hints,
        )
