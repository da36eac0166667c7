"""Builds a wheel with wheelkiln's own backend."""

from pathlib import Path

from wheelkiln.config import settings
from wheelkiln.config.values import texts
from wheelkiln.errors import Problems
from wheelkiln.native.plan import Plan
from wheelkiln.patterns import matcher
from wheelkiln.pipeline import compilation, record
from wheelkiln.pipeline.cell import Job
from wheelkiln.source.contents import package_files
from wheelkiln.source.version import distribution_of
from wheelkiln.wheel import writer


def build_wheel(job: Job, folder: Path) -> Path:
    problems = Problems()
    with problems.gathering():
        plan = compilation.plan(job)
    with problems.gathering():
        distribution = distribution_of(job, () if problems.found else plan.requirements)
    problems.raise_any()
    members = members_of(job, plan)
    epoch = job.settings[settings.SOURCE_DATE_EPOCH]
    with compilation.compiled(job, plan):
        tag = tag_of(job, plan)
        if job.settings[settings.MANYLINUX] and plan.binaries:
            from wheelkiln.rewrite import repair

            tag, members = repair.repair(job, plan, distribution, tag, members)
        path = writer.write_wheel(
            folder,
            distribution,
            job.root,
            tag,
            members,
            epoch=epoch,
            compression=job.settings[settings.COMPRESSION],
            reuse=job.root / plan.folder / "deflated",
        )
        if plan.debug_files:
            from wheelkiln.pipeline.debuginfo import write_debug_archive

            write_debug_archive(path, [job.root / file for file in plan.debug_files], epoch)
        record.note_toolchain(job, plan)
    return path


def write_metadata(job: Job, folder: Path) -> str:
    plan = compilation.plan(job)
    distribution = distribution_of(job, plan.requirements)
    return writer.write_dist_info(folder, distribution, job.root, tag_of(job, plan))


def members_of(job: Job, plan: Plan) -> dict[str, Path]:
    """From the plan, never from what lies in the build folder: nothing stale can get in."""
    project, packages = job.project, job.project.package_paths()
    members = package_files(job.root, packages, texts(project.exclude), texts(project.include))
    is_excluded = matcher(texts(project.exclude) if plan.generated else ())
    for name, path in plan.generated.items():
        for package in (package for package in packages if name.startswith(f"{package}/")):
            member = Path(name).relative_to(Path(package).parent).as_posix()
            if not (is_excluded(name) or is_excluded(member)):
                members[member] = job.root / path
    return members | {member: job.root / path for member, path in plan.binaries.items()}


def tag_of(job: Job, plan: Plan) -> str:
    if not plan.binaries:
        return "py3-none-any"
    python = f"{plan.python.tag}-{plan.python.abi}" if plan.has_extensions else "py3-none"
    if plan.has_extensions and (abi3 := job.settings[settings.ABI3]):
        python = f"cp{abi3.replace('.', '')}-abi3"
    return f"{python}-linux_{plan.python.cpu}"
