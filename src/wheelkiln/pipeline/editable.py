"""Editable installs: a tree of links to the sources and the binaries, laid out like the wheel."""

import shutil
from pathlib import Path

from wheelkiln.native.plan import Plan
from wheelkiln.pipeline import compilation, wheels
from wheelkiln.pipeline.cell import Job
from wheelkiln.source.version import distribution_of
from wheelkiln.wheel.writer import write_wheel

_HOOK = Path(__file__).with_name("editablehook.py")


def build_editable(job: Job, folder: Path) -> Path:
    plan = compilation.plan(job)
    distribution = distribution_of(job, plan.requirements)
    with compilation.compiled(job, plan):
        _link_tree(job, plan)
    module = f"_{distribution.stem.partition('-')[0]}_editable"
    packages = [job.root / package for package in job.project.package_paths()]
    homes = {package.stem: str(package.parent) for package in packages}
    neighbours = sorted({path.partition("/")[0] for path in plan.run_paths})
    start = f"\ninstall({str(_tree(job))!a}, {homes!a}, {neighbours!a})\n"
    members = {
        f"{module}.py": _HOOK.read_bytes() + start.encode(),
        f"{module}.pth": f"{_tree(job)}\nimport {module}\n".encode(errors="surrogateescape"),
    }
    return write_wheel(folder, distribution, job.root, wheels.tag_of(job, plan), members, epoch=0)


def refresh(job: Job, plan: Plan) -> None:
    """After a compile: an editable install gets new binaries and files, and loses removed ones."""
    if _tree(job).exists():
        _link_tree(job, plan)


def _tree(job: Job) -> Path:
    return job.root / job.build_folder / "editable"


def _link_tree(job: Job, plan: Plan) -> None:
    members = wheels.members_of(job, plan)
    shutil.rmtree(_tree(job), ignore_errors=True)
    _tree(job).mkdir()
    for name, source in members.items():
        (_tree(job) / name).parent.mkdir(parents=True, exist_ok=True)
        (_tree(job) / name).symlink_to(source)
