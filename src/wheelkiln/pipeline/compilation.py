"""Plans a cell's compiler invocations, and runs them."""

from collections.abc import Iterator
from contextlib import contextmanager

from wheelkiln import console, machine
from wheelkiln.config import OWN_BACKEND, settings
from wheelkiln.errors import ConfigError, Location
from wheelkiln.files import owned
from wheelkiln.native import runner
from wheelkiln.native.plan import Plan
from wheelkiln.native.planner import make_plan
from wheelkiln.pipeline import requirements
from wheelkiln.pipeline.cell import Cell
from wheelkiln.source.version import dynamic_version
from wheelkiln.wheel.metadata import Distribution


def require_own_backend(cell: Cell) -> None:
    if cell.project.backend != OWN_BACKEND:
        raise ConfigError(
            f"the backend is {cell.project.backend}, so wheelkiln runs no compilers here.",
            "`wheelkiln wheel` builds through that backend. For wheelkiln's own, set",
            'build-backend = "wheelkiln.backend" under [build-system].',
            at=Location("pyproject.toml"),
        )


def plan(cell: Cell) -> Plan:
    require_own_backend(cell)
    if not cell.project.file:
        raise ConfigError(f"{cell.root} has no wheelkiln.yaml.", "Write one: wheelkiln init")
    cell.catch_forgotten_cuda()
    requirements.require_met(cell)
    facts = {}
    if any(generator.template for generator in cell.project.generate.values()):
        distribution = distribution_of(cell)
        facts = {"NAME": distribution.name, "VERSION": distribution.version}
    return make_plan(cell.project, cell.settings, cell.env, cell.build_folder, facts)


def distribution_of(cell: Cell, linked_requirements: tuple[str, ...] = ()) -> Distribution:
    """`linked_requirements` are those of the libraries that the binaries need."""
    from wheelkiln.source.metadata import describe

    dependencies = (*cell.identity.dependencies, *linked_requirements)
    identity = cell.identity._replace(dependencies=dependencies)
    version = dynamic_version(cell.project, cell.env)
    return describe(cell.root, cell.project.pyproject, identity, version=version)


def announce(cell: Cell, planned: Plan) -> None:
    cell.announce_overrides()
    for decision in planned.decisions:
        console.note(decision)
    for warning in planned.warnings:
        console.warn(warning)


@contextmanager
def compiled(cell: Cell, planned: Plan) -> Iterator[Plan]:
    """Within the block the binaries are up to date, and no other build can change them.

    Gives the whole plan, which also has what CMake installed.
    """
    announce(cell, planned)
    jobs = machine.jobs(cell.settings[settings.JOBS], cell.settings[settings.CUDA_JOB_MEMORY])
    with owned(cell.root / planned.folder):
        whole = runner.install_subprojects(planned, cell.platform, jobs)
        runner.execute(whole, jobs)
        yield whole
