"""Builds a wheel with wheelkiln's own backend."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wheelkiln.config import settings, texts
from wheelkiln.errors import Problems
from wheelkiln.native.plan import Plan
from wheelkiln.patterns import matcher
from wheelkiln.pipeline import compilation, record
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.compilation import distribution_of
from wheelkiln.rewrite import Rewrite
from wheelkiln.source.contents import package_files
from wheelkiln.wheel import tags
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_dist_info, write_wheel


def build_wheel(cell: Cell, folder: Path) -> Path:
    problems = Problems()
    with problems.gathering():
        plan = compilation.plan(cell)
    with problems.gathering():
        distribution = distribution_of(cell, () if problems.found else plan.requirements)
    problems.raise_any()
    wheel = Wheel.of(distribution, cell.root, tags_of(cell, plan), members_of(cell, plan))
    state = cell.root / plan.folder
    with compilation.compiled(cell, plan):
        path = pack(cell, wheel, _rewrites(cell, plan), folder, state / "deflated")
        if plan.debug_files:
            from wheelkiln.pipeline.debuginfo import write_debug_archive

            epoch = cell.settings[settings.SOURCE_DATE_EPOCH]
            write_debug_archive(path, [cell.root / file for file in plan.debug_files], epoch)
        record.note_toolchain(cell, plan.toolchain)
    return path


def pack(
    cell: Cell, wheel: Wheel, rewrites: Iterable[Rewrite], folder: Path, reuse: Path | None = None
) -> Path:
    for rewrite in rewrites:
        wheel = rewrite(wheel)
    epoch, level = cell.settings[settings.SOURCE_DATE_EPOCH], cell.settings[settings.COMPRESSION]
    return write_wheel(wheel, folder, epoch=epoch, compression=level, reuse=reuse)


def write_metadata(cell: Cell, folder: Path) -> str:
    plan = compilation.plan(cell)
    distribution = distribution_of(cell, plan.requirements)
    return write_dist_info(Wheel.of(distribution, cell.root, tags_of(cell, plan), {}), folder)


def members_of(cell: Cell, plan: Plan) -> dict[str, Path]:
    """From the plan, never from what lies in the build folder: nothing stale can get in."""
    project, packages = cell.project, cell.project.package_paths()
    members = package_files(cell.root, packages, texts(project.exclude), texts(project.include))
    is_excluded = matcher(texts(project.exclude) if plan.generated else ())
    for name, path in plan.generated.items():
        for package in (package for package in packages if name.startswith(f"{package}/")):
            member = Path(name).relative_to(Path(package).parent).as_posix()
            if not (is_excluded(name) or is_excluded(member)):
                members[member] = cell.root / path
    return members | {member: cell.root / path for member, path in plan.binaries.items()}


def tags_of(cell: Cell, plan: Plan) -> tags.Tags:
    if plan.has_extensions:
        return tags.for_extensions(
            plan.python.platform, plan.python.abi, cell.settings[settings.ABI3]
        )
    return tags.for_libraries(cell.platform) if plan.binaries else tags.PURE


def _rewrites(cell: Cell, plan: Plan) -> Iterator[Rewrite]:
    if cell.settings[settings.MANYLINUX]:
        from wheelkiln.rewrite.repair import Repair

        recipe = plan.toolchain.host.recipe if plan.toolchain else None
        folders = recipe.library_folders(cell.platform) if recipe else []
        work = cell.root / plan.folder / "manylinux"
        yield Repair(cell.env, cell.settings, work, plan.unbundled, folders)
