"""Planning a job, compiling it, and removing what that leaves."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wheelkiln import console, machine
from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, Place
from wheelkiln.files import locked
from wheelkiln.native import runner
from wheelkiln.native.plan import Plan
from wheelkiln.native.planner import make_plan
from wheelkiln.pipeline.cell import MARKER, Job, owning
from wheelkiln.source import version


def plan(job: Job) -> Plan:
    if job.is_foreign:
        raise ConfigError(
            f"the backend is {job.project.backend}, so wheelkiln runs no compilers here.",
            Place("pyproject.toml"),
            "`wheelkiln wheel` builds through that backend. For wheelkiln's own, set",
            'build-backend = "wheelkiln.backend" under [build-system].',
        )
    if not job.project.file:
        raise ConfigError(f"{job.root} has no wheelkiln.yaml.", None, "Write one: wheelkiln init")
    job.catch_forgotten_cuda()
    facts = {}
    if any(generator.template for generator in job.project.generate.values()):
        distribution = version.distribution_of(job)
        facts = {"NAME": distribution.name, "VERSION": distribution.version}
    return make_plan(job.project, job.settings, job.build_folder, facts)


def announce(job: Job, planned: Plan) -> None:
    job.announce_overrides()
    for decision in planned.decisions:
        console.note(decision)
    for warning in planned.warnings:
        console.warn(warning)


@contextmanager
def compiled(job: Job, planned: Plan) -> Iterator[None]:
    """Within the block the binaries are up to date, and no other build can change them."""
    announce(job, planned)
    jobs = machine.jobs(job.settings[settings.JOBS], job.settings[settings.CUDA_JOB_MEMORY])
    with owning(job.root / planned.folder):
        runner.execute(planned, jobs)
        yield


def clean(root: Path) -> list[Path]:
    """Removes the folders in build/ that wheelkiln made, and no others."""
    folders = sorted(marker.parent for marker in root.glob(f"build/*/{MARKER}"))
    for folder in folders:
        with locked(folder):
            shutil.rmtree(folder.resolve())
    return folders
