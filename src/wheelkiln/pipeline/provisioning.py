"""Installs all that a project's variants and Pythons lack, after saying what that is."""

from collections.abc import Sequence

from wheelkiln import console
from wheelkiln.config import Project
from wheelkiln.errors import Problems
from wheelkiln.pipeline import lacks
from wheelkiln.pipeline.lacks import Lacking
from wheelkiln.toolchain.install import provision
from wheelkiln.toolchain.install.provision import Download


def install_needed(project: Project, variants: Sequence[str], *, dry_run: bool) -> None:
    cells = lacks.cells_for(project, variants)
    if not any(lacking := lacks.of(cells)):
        lacks.refuse_without_rocm(cells)
        console.result("Nothing is lacking.")
        return
    # Only installed compilers can be probed, and they may show that more is lacking.
    while True:
        downloads = _announced(lacking)
        if dry_run:
            return
        for download in downloads:
            provision.fetch(download)
            console.result(f"{download.recipe.name} is installed in {download.recipe.prefix}")
        done, lacking = lacking.recipes, lacks.of(cells)
        if not lacking.recipes.keys() - done.keys():
            break
    for cell in cells if lacking.releases else ():
        lacks.fetch_releases(cell)
    lacks.refuse_without_rocm(cells)
    console.result("Nothing is lacking now.")


def _announced(lacking: Lacking) -> list[Download]:
    problems, downloads = Problems(), []
    for recipe, location in lacking.recipes.values():
        with problems.gathering():
            downloads.append(provision.solve(recipe, location))
    problems.raise_any()
    console.result("To fetch:")
    for each in downloads:
        size = f"{each.size >> 20} MiB" if each.records else "a wheel"
        console.result(f"  {each.recipe.name:<16} {size:>9}  {each.recipe.description}")
    for release in lacking.releases:
        console.result(f"  {release}")
    if any(each.records for each in downloads):
        sizes = {record.url: record.size or 0 for each in downloads for record in each.records}
        total = f"At most {sum(sizes.values()) >> 20} MiB from conda-forge"
        console.result(f"{total}: a package is fetched only once.")
    if lacking.releases:
        console.result("pip does not tell a framework's size beforehand. It can be about 1 GiB.")
    return downloads
