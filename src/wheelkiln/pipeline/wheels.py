"""Builds a wheel with wheelkiln's own backend."""

from pathlib import Path

from wheelkiln.config import settings
from wheelkiln.config.values import texts
from wheelkiln.errors import Problems
from wheelkiln.native.plan import Plan
from wheelkiln.patterns import matcher
from wheelkiln.pipeline import compilation, record
from wheelkiln.pipeline.cell import Cell
from wheelkiln.source.contents import package_files
from wheelkiln.source.version import distribution_of
from wheelkiln.wheel import writer


def build_wheel(cell: Cell, folder: Path) -> Path:
    problems = Problems()
    with problems.gathering():
        plan = compilation.plan(cell)
    with problems.gathering():
        distribution = distribution_of(cell, () if problems.found else plan.requirements)
    problems.raise_any()
    members = members_of(cell, plan)
    epoch = cell.settings[settings.SOURCE_DATE_EPOCH]
    with compilation.compiled(cell, plan):
        tag = tag_of(cell, plan)
        if cell.settings[settings.MANYLINUX] and plan.binaries:
            from wheelkiln.rewrite import repair

            tag, members = repair.repair(cell, plan, distribution, tag, members)
        path = writer.write_wheel(
            folder,
            distribution,
            cell.root,
            tag,
            members,
            epoch=epoch,
            compression=cell.settings[settings.COMPRESSION],
            reuse=cell.root / plan.folder / "deflated",
        )
        if plan.debug_files:
            from wheelkiln.pipeline.debuginfo import write_debug_archive

            write_debug_archive(path, [cell.root / file for file in plan.debug_files], epoch)
        record.note_toolchain(cell, plan)
    return path


def write_metadata(cell: Cell, folder: Path) -> str:
    plan = compilation.plan(cell)
    distribution = distribution_of(cell, plan.requirements)
    return writer.write_dist_info(folder, distribution, cell.root, tag_of(cell, plan))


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


def tag_of(cell: Cell, plan: Plan) -> str:
    if not plan.binaries:
        return "py3-none-any"
    python = f"{plan.python.tag}-{plan.python.abi}" if plan.has_extensions else "py3-none"
    if plan.has_extensions and (abi3 := cell.settings[settings.ABI3]):
        python = f"cp{abi3.replace('.', '')}-abi3"
    return f"{python}-linux_{plan.python.cpu}"
