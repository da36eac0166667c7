"""Installs a toolchain from conda-forge, with no conda and no root."""

import asyncio
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from wheelkiln import console
from wheelkiln.cache import cache_folder
from wheelkiln.errors import ConfigError, WheelkilnError, needs_extra
from wheelkiln.files import locked, write_if_changed
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import RUNNING_ABI
from wheelkiln.toolchain.installed import Recipe, marker


def install(recipe: Recipe) -> None:
    if (cpu := Platform.of().cpu) != "x86_64":
        message = f"The toolchains run on x86_64, and this machine is {cpu}."
        raise ConfigError(message, "Install compilers with the system's package manager.")
    with locked(recipe.prefix.parent):
        _install(recipe.prefix, recipe.packages, "linux-64")
        if recipe.python_platform:
            python = f"python {sys.version_info[0]}.{sys.version_info[1]}.*"
            abi = f"python_abi * *_{RUNNING_ABI}"
            _install(recipe.python_prefix, [python, abi], recipe.python_platform)


def _install(prefix: Path, packages: Sequence[str], platform: str) -> None:
    wanted = "\n".join(packages) + "\n"
    if marker(prefix).exists() and marker(prefix).read_text() == wanted:
        return
    # Packages hold their own path, so the folder cannot be renamed into place afterwards.
    shutil.rmtree(prefix, ignore_errors=True)
    asyncio.run(_fetch(prefix, packages, platform))
    _remove_default_rpath(prefix)
    write_if_changed(marker(prefix), wanted)


async def _fetch(prefix: Path, packages: Sequence[str], platform: str) -> None:
    with needs_extra("toolchain"):
        import rattler
    downloads = cache_folder() / "conda"
    console.note(f"Resolving {', '.join(packages)}")
    try:
        records = await rattler.solve(
            ["conda-forge"],
            list(packages),
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) >> 20
        console.note(f"Installing {len(records)} packages ({megabytes} MiB) into {prefix}")
        await rattler.install(
            records,
            prefix,
            cache_dir=downloads / "packages",
            platform=rattler.Subdir(platform),
            show_progress=True,
        )
    except Exception as error:  # rattler's errors have no common root.
        hint = "Check the network and the free disk space, and run the command again."
        if "found for python" in str(error):
            hint = "Run wheelkiln under an older Python, or name your own with python_root."
        message = f"The toolchain could not be installed: {str(error).strip()}"
        raise WheelkilnError(message, hint) from None


def _remove_default_rpath(prefix: Path) -> None:
    """These compilers would write their own folder into every binary."""
    files = (*prefix.glob("lib/gcc/*/*/specs"), *prefix.glob("bin/*.cfg"))
    for path in (path for path in files if not path.is_symlink()):
        text = re.sub(r"%\{!static:-rpath [^}]*\}|(?m:^\$?-Wl,-rpath,.*$)", "", path.read_text())
        write_if_changed(path, text)  # A new file: the old one may be a link into the downloads.
