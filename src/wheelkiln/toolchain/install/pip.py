"""Downloads single wheels with pip, so that the user's own configuration of it applies."""

import os
import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelkiln import console, process
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.platforms import Platform

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

_NEWEST_GLIBC, _OLDEST_PYTHON, _NEWEST_PYTHON = 50, 9, 15
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_NAMES_SOURCE = re.compile(r"(?im)^[ \t]*(?:(?:extra.)?index.url|find.links)\b.*(?:\n[ \t]+\S.*)*")
_UNREACHABLE = re.compile(r"Retrying \(|Could not fetch URL|Credentials not correct|User for ")


class Index(NamedTuple):
    url: str = ""  # Without one, whatever pip is set up to use.

    def __str__(self) -> str:
        return _CREDENTIALS.sub("", self.url) or "pip's index"

    @property
    def identity(self) -> list[str]:
        """Differs when other wheels would come from it."""
        return [_CREDENTIALS.sub("", text) for text in ([self.url] if self.url else _sources())]

    def download(
        self, name: str, wanted: "SpecifierSet", platform: Platform, to: Path, at: Location | None
    ) -> Path:
        """The newest such release. Headers are the same for every Python, so any wheel will do."""
        offered, pre = set[str](), ["--pre"] if wanted.prereleases else []
        for python in _pythons():
            target = (*_for(platform), f"--python-version={python}", *pre)
            offered.update(versions := self._versions(name, target, to, at))
            if any(wanted.contains(version, prereleases=True) for version in versions):
                command = ("download", "--no-deps", f"--dest={to}", *target, f"{name}{wanted}")
                if said := self._failure(command, to):
                    kind = ConfigError if "ResolutionImp" in said[-1] else WheelkilnError
                    raise kind(f"pip could not fetch {name}{wanted}:", *said, at=at)
                return next(to.glob("*.whl"))
        from packaging.version import Version

        listed = ", ".join(sorted(offered, key=Version, reverse=True))
        raise ConfigError(
            f"{self} has no wheel of {name}{wanted} for Linux on {platform.cpu}.",
            f"It has: {listed}." if listed else f"It has no {name} at all: check its address.",
            at=at,
        )

    def _versions(
        self, name: str, target: tuple[str, ...], work: Path, at: Location | None
    ) -> list[str]:
        _, said = self._run(("index", "versions", *target, name), work)
        if listed := re.search(r"(?m)^Available versions: (.*)", said):
            return listed[1].split(", ")
        if _UNREACHABLE.search(said) or "No matching distribution" not in said:
            message = f"pip could not list the versions of {name} in {self}:"
            raise WheelkilnError(message, *said.splitlines()[-3:], at=at)
        return []

    def _failure(self, arguments: tuple[str, ...], work: Path) -> list[str]:
        status, said = self._run(arguments, work)
        return [f"It ended with status {status}.", *said.splitlines()[-15:]] if status else []

    def _run(self, arguments: tuple[str, ...], work: Path) -> tuple[int, str]:
        # What a killed pip leaves in TMPDIR goes with the directory.
        env = {"TMPDIR": str(work), "PIP_QUIET": "0", "PIP_REQUIRE_VIRTUALENV": "0"}
        if self.url:  # pip passes over an empty variable, and reads a blank one as an empty list.
            env |= {"PIP_INDEX_URL": self.url, "PIP_EXTRA_INDEX_URL": " ", "PIP_FIND_LINKS": " "}
            env["PIP_NO_INDEX"] = "0"
            console.conceal(*(found[:-1] for found in _CREDENTIALS.findall(self.url)))
        lines: list[str] = []
        options = ("--no-input", "--no-cache-dir", "--disable-pip-version-check")
        status = process.stream((*_pip(), *arguments, *options), lines.append, env=env)
        return status, "".join(lines)


def install_with(python: Path, *requirements: str | Path, env: process.Changes) -> None:
    """Into an environment that has no pip. That Python runs this one's, and so chooses wheels."""
    options = ("--quiet", "--disable-pip-version-check", "--no-compile")
    process.check((*_pip(), f"--python={python}", "install", *options, *requirements), env=env)


def _pip() -> tuple[str, ...]:
    """An isolated build has no pip of its own, and neither has an environment that uv made."""
    if find_spec("pip"):
        return (sys.executable, "-P", "-m", "pip")
    from virtualenv.seed.wheels.embed import get_embed_wheel

    wheel = get_embed_wheel("pip", f"3.{sys.version_info[1]}")
    assert wheel
    return (sys.executable, f"{wheel.path}/pip")


def _pythons() -> list[str]:
    minors = (sys.version_info[1], *range(_NEWEST_PYTHON, _OLDEST_PYTHON - 1, -1))
    return [f"3.{minor}" for minor in dict.fromkeys(minors)]


def _for(platform: Platform) -> list[str]:
    """Nothing of the wheel is loaded, so this machine's glibc does not matter."""
    tags = [platform.tag(f"2_{minor}") for minor in range(_NEWEST_GLIBC, 4, -1)]
    tags += (f"manylinux2014_{platform.cpu}", platform.tag())
    return ["--only-binary=:all:", *(f"--platform={tag}" for tag in tags)]


def _sources() -> Iterator[str]:
    """The variables and lines that tell pip where to look. Asking it would slow every build."""
    yield from (os.getenv(f"PIP_{n}", "") for n in ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS"))
    homes = (*os.getenv("XDG_CONFIG_DIRS", "/etc/xdg").split(":"), _user_config())
    files = ["/etc/pip.conf", *(f"{home}/pip/pip.conf" for home in homes), "~/.pip/pip.conf"]
    for file in (*files, f"{sys.prefix}/pip.conf", os.getenv("PIP_CONFIG_FILE", "")):
        if os.path.isfile(path := os.path.expanduser(file)) and os.access(path, os.R_OK):
            yield from _NAMES_SOURCE.findall(Path(path).read_text(errors="replace"))


def _user_config() -> str:
    return os.getenv("XDG_CONFIG_HOME") or "~/.config"
