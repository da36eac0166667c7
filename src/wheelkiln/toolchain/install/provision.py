"""Installs a toolchain from conda-forge, with no conda and no root."""

import asyncio
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelkiln import console
from wheelkiln.cache import cache_directory
from wheelkiln.errors import ConfigError, Location, WheelkilnError, needs_extra
from wheelkiln.files import locked, write_if_changed
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.install.recipes import CUDA_FROM_PYPI, Recipe, marker

if TYPE_CHECKING:
    from rattler import RepoDataRecord


class Download(NamedTuple):
    """A recipe with its packages chosen."""

    recipe: Recipe
    records: "list[RepoDataRecord]"

    @property
    def size(self) -> int:
        return sum(record.size or 0 for record in self.records)


def install(recipe: Recipe) -> None:
    if not _is_current(recipe):
        fetch(solve(recipe))


def solve(recipe: Recipe, location: Location | None = None) -> Download:
    if (cpu := Platform.of().cpu) != "x86_64":
        message = f"The toolchains run on x86_64, and this machine is {cpu}."
        raise ConfigError(
            message,
            "Install compilers with the system's package manager,",
            f"and CUDA from PyPI: {CUDA_FROM_PYPI}",
        )
    if recipe.runtime_wheel:
        return Download(recipe, [])
    with needs_extra("toolchain"):
        import rattler
        from rattler.exceptions import SolverError
    console.note(f"Resolving {', '.join(recipe.packages)}")
    with _explained():
        solving = rattler.solve(
            ["conda-forge"],
            list(recipe.packages),
            gateway=rattler.Gateway(cache_dir=cache_directory() / "conda/index"),
            platforms=[rattler.Subdir(recipe.platform), rattler.Subdir("noarch")],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        try:
            return Download(recipe, asyncio.run(solving))
        except SolverError as error:
            message, said = f"conda-forge cannot give {recipe.name}:", str(error).splitlines()
            raise ConfigError(message, *said[:6], at=location) from None


def fetch(download: Download) -> None:
    recipe = download.recipe
    with locked((prefix := recipe.prefix).parent):
        if _is_current(recipe):  # by the install that was waited for
            return
        # Packages hold their own path, so the directory cannot be renamed into place afterwards.
        shutil.rmtree(prefix, ignore_errors=True)
        if recipe.runtime_wheel:
            _install_runtime(recipe)
        else:
            _install_packages(download)
        write_if_changed(marker(prefix), _listing(recipe))


def _install_packages(download: Download) -> None:
    import rattler

    recipe, records = download
    size = f"{download.size >> 20} MiB"
    console.note(f"Installing {len(records)} packages ({size}) into {recipe.prefix}")
    with _explained():
        installing = rattler.install(
            records,
            recipe.prefix,
            cache_dir=cache_directory() / "conda/packages",
            platform=rattler.Subdir(recipe.platform),
            show_progress=True,
        )
        asyncio.run(installing)
    _remove_default_rpath(recipe.prefix)


def _install_runtime(recipe: Recipe) -> None:
    """Only the libraries: the headers are the same for every processor."""
    from packaging.requirements import Requirement

    from wheelkiln.toolchain.install import pip, sdkcache

    wanted, work = Requirement(recipe.runtime_wheel), recipe.prefix / "download"
    console.note(f"Installing {wanted} for {recipe.cross_cpu} into {recipe.prefix}")
    work.mkdir(parents=True)
    platform = Platform(recipe.cross_cpu)
    wheel = pip.Index().download(wanted.name, wanted.specifier, platform, work, None)
    sdkcache.unpack(sdkcache.Extract(wanted.name, r"nvidia/\w+/lib/.+"), wheel, work / "kept", None)
    if not (archive := next(work.glob("kept/nvidia/*/lib/libcudart_static.a"), None)):
        raise WheelkilnError(f"{wheel.name} has no CUDA runtime.", "Check the index's copy of it.")
    archive.parent.rename(recipe.prefix / "lib")
    shutil.rmtree(work)


def _listing(recipe: Recipe) -> str:
    return "\n".join(recipe.packages or [recipe.runtime_wheel]) + "\n"


def _is_current(recipe: Recipe) -> bool:
    return recipe.is_installed and marker(recipe.prefix).read_text() == _listing(recipe)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except WheelkilnError:
        raise
    except Exception as error:  # rattler's errors have no common root.
        hint = "Check the network and the free disk space, and run the command again."
        message = f"The toolchain could not be installed: {str(error).strip()}"
        raise WheelkilnError(message, hint) from None


def _remove_default_rpath(prefix: Path) -> None:
    """These compilers, and setuptools on these Pythons, would write the directory into binaries."""
    files = (*prefix.glob("lib/gcc/*/*/specs"), *prefix.glob("bin/*.cfg"))
    for path in (path for path in files if not path.is_symlink()):
        text = re.sub(r"%\{!static:-rpath [^}]*\}|(?m:^\$?-Wl,-rpath,.*$)", "", path.read_text())
        write_if_changed(path, text)  # A new file: the old one may be a link into the downloads.
    for path in prefix.glob("lib/python3*/_sysconfigdata*.py"):
        write_if_changed(path, re.sub(r"""-Wl,-rpath,[^\s'"]+""", "", path.read_text()))
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
            compiled.unlink()
