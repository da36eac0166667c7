"""The machines that a wheel can be for, and each name that tools have for one."""

import os
import sys
from pathlib import Path
from typing import NamedTuple, Self

from wheelkiln.errors import ConfigError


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
    def library_folder(self) -> Path:
        return Path("/usr/lib", self.triple)

    def tag(self, glibc: str = "") -> str:
        """With a glibc such as 2_28 or 2.28, its manylinux tag."""
        system = f"manylinux_{glibc.replace('.', '_')}" if glibc else self.system
        return f"{system}_{self.cpu}"

    def runs(self, tag: str) -> bool:
        return tag == "any" or (self.system in tag and tag.endswith(self.cpu))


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
