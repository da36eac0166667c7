"""Installs all that a project's variants and Pythons lack, after saying what that is."""

from collections.abc import Sequence

from wheelkiln import console
from wheelkiln.config import Project
from wheelkiln.errors import Problems
from wheelkiln.pipeline import matrix
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.missing import Missing, fetch_frameworks, find_missing, refuse_without_rocm
from wheelkiln.toolchain.install import provision
from wheelkiln.toolchain.install.provision import Download

_MIB = 1024 * 1024


def install_needed(project: Project, variants: Sequence[str], *, dry_run: bool) -> None:
    """Install the toolchains and frameworks that these variants lack, or without any, all do.

    With `dry_run`, only say what would be fetched.
    """
    cells = _cells_of(project, variants)
    missing = find_missing(cells)
    if not missing.toolchains and not missing.frameworks:
        refuse_without_rocm(cells)
        console.result("Nothing is lacking.")
        return
    # Only installed compilers can be probed, and they may show that more is lacking.
    while True:
        downloads = _solve(missing)
        _announce(downloads, missing.frameworks)
        if dry_run:
            return
        for download in downloads:
            provision.fetch(download)
            console.result(f"{download.recipe.name} is installed in {download.recipe.prefix}")
        just_installed = missing.toolchains.keys()
        missing = find_missing(cells)
        if missing.toolchains.keys() <= just_installed:
            break
    if missing.frameworks:
        for cell in cells:
            fetch_frameworks(cell)
    refuse_without_rocm(cells)
    console.result("Nothing is lacking now.")


def _cells_of(project: Project, variants: Sequence[str]) -> list[Cell]:
    """Return the release's cells of these variants, or all of them if none is named."""
    every_cell = matrix.cells_of(project)
    if not variants:
        return every_cell
    return [cell for name in variants for cell in matrix.narrowed(every_cell, name, None)]


def _solve(missing: Missing) -> list[Download]:
    """Ask conda-forge which packages make up each missing toolchain."""
    problems = Problems()
    downloads = []
    for toolchain in missing.toolchains.values():
        with problems.gathering():
            downloads.append(provision.solve(toolchain.recipe, toolchain.location))
    problems.raise_any()
    return downloads


def _announce(downloads: Sequence[Download], frameworks: Sequence[str]) -> None:
    """Print what is to be fetched, with its size as far as that is known."""
    console.result("To fetch:")
    package_sizes = {}
    for download in downloads:
        size = f"{download.size // _MIB} MiB" if download.records else "a wheel"
        console.result(f"  {download.recipe.name:<16} {size:>9}  {download.recipe.description}")
        for record in download.records:
            package_sizes[record.url] = record.size or 0
    for release in frameworks:
        console.result(f"  {release}")
    if package_sizes:
        total = sum(package_sizes.values()) // _MIB
        console.result(f"At most {total} MiB from conda-forge: a package is fetched only once.")
    if frameworks:
        console.result("pip does not tell a framework's size beforehand. It can be about 1 GiB.")
