"""Runs the Python of another processor under qemu."""

import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline.cell import Cell
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.hosts.compilers import parse_version
from wheelkiln.toolchain.install import recipes
from wheelkiln.toolchain.python import wheelpython
from wheelkiln.verify.contents import Contents


class DoesNotRun(ConfigError):
    """The wheel may be sound: this machine cannot tell."""


class Emulator(NamedTuple):
    qemu: str
    sysroot: Path  # with the other processor's glibc
    prefix: Path  # of its Python
    version: str

    @property
    def libraries(self) -> Path:
        """Beside glibc's, manylinux counts on libstdc++ and others that Python brings."""
        return self.prefix / "lib"

    def command(self, python: Path, variables: Mapping[str, str]) -> tuple[str, ...]:
        """`variables` are for the emulated loader. qemu's own would obey them too."""
        given = (word for name, value in variables.items() for word in ("-E", f"{name}={value}"))
        program = str(_program(self.prefix, self.version))
        return (self.qemu, "-L", str(self.sysroot), *given, "-0", str(python), program)

    def create_environment(self, directory: Path) -> Path:
        """Gives its site-packages. Its python is a script, so the kernel need not know qemu."""
        site, python = (
            directory / f"lib/python{self.version}/site-packages",
            directory / "bin/python",
        )
        site.mkdir(parents=True)
        python.parent.mkdir()
        (directory / "pyvenv.cfg").write_text(
            f"home = {self.prefix / 'bin'}\ninclude-system-site-packages = false\n"
        )
        for name in ("python", "python3", f"python{self.version}"):
            script = python.with_name(name)
            script.write_text(f'#!/bin/sh\nexec {shlex.join(self.command(python, {}))} "$@"\n')
            script.chmod(0o755)
        return site


def emulator_for(contents: Contents, cell: Cell | None) -> Emulator:
    platform, wheel = contents.platform, contents.path.name
    recipe = next((r for r in recipes.recipes() if r.cross_cpu == platform.cpu), None)
    refusal = f"{wheel} does not run on this machine"
    if platform.is_host or not recipe:
        raise DoesNotRun(f"{refusal}.", "Verify it on its own.")
    names = (f"qemu-{platform.cpu}", f"qemu-{platform.cpu}-static")
    if not (qemu := next(filter(None, map(shutil.which, names)), None)):
        hint = "Verify it on its own, or install qemu. On Debian: apt-get install qemu-user"
        raise DoesNotRun(f"{refusal}, which has no {names[0]}.", hint)
    if not (sysroot := _sysroot(contents, platform)):
        raise DoesNotRun(
            f"{refusal}, which has no glibc for {platform.cpu} that is new enough.",
            f"For manylinux_2_28 or older: {recipes.recipe('arm').install_command}",
            "or on Debian: apt-get install libc6-arm64-cross",
        )
    versions = _versions(contents, cell)
    for version in versions:
        for prefix in _prefixes(version, cell):
            if _program(prefix, version).exists():
                return Emulator(qemu, sysroot, prefix, version)
    wanted = recipes.python_recipe(versions[0], is_cross=True)
    message = f"{refusal}, which has no Python {versions[0]} for {platform.cpu}."
    raise DoesNotRun(message, f"Install it: {wanted.install_command}")


def _program(prefix: Path, version: str) -> Path:
    return prefix / f"bin/python{version}"


def _versions(contents: Contents, cell: Cell | None) -> list[str]:
    """The likeliest to be installed first."""
    first = cell.python if cell else BuildEnv.current(Path.cwd()).python
    versions = wheelpython.required_versions(contents.name, contents.requires_python)
    return sorted(versions, key=lambda version: version != first)


def _prefixes(version: str, cell: Cell | None) -> Iterator[Path]:
    if (recipe := recipes.python_recipe(version, is_cross=True)).is_installed:
        yield recipe.prefix
    # /usr has the headers for every processor, and the program for this one.
    if cell and (named := cell.settings[settings.PYTHON_ROOT]) and named.rstrip("/") != "/usr":
        yield cell.env.directory(named)


def _sysroot(contents: Contents, platform: Platform) -> Path | None:
    """The toolchain's glibc is the older and so the harder test, if the wheel promises as much."""
    tags = " ".join(contents.name.platforms)
    promised = min(map(parse_version, re.findall(r"manylinux_(\d+_\d+)", tags)), default=None)
    recipe, debian = recipes.recipe("arm"), Path("/usr", platform.triple)
    own = [recipe.prefix / platform.conda_triple / "sysroot"] * recipe.is_installed
    system = [debian] * (debian / "lib/libc.so.6").exists()
    if "manylinux" not in tags:
        return next(iter((*system, *own)), None)
    is_old = not promised or promised <= parse_version(recipe.glibc)
    return next(iter((*own, *system) if is_old else system), None)
