"""Plans a cell's compiler invocations, and runs them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from wheelkiln import console, machine
from wheelkiln.config import OWN_BACKEND, settings
from wheelkiln.errors import ConfigError, Location
from wheelkiln.files import owned
from wheelkiln.pipeline import requirements
from wheelkiln.pipeline.cell import Cell
from wheelkiln.planner.plan import Plan
from wheelkiln.planner.planner import make_plan
from wheelkiln.runner import runner
from wheelkiln.runner.execution import Execution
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
    cell.catch_forgotten_gpu()
    requirements.require_met(cell)
    facts = {}
    if any(generator.template for generator in cell.project.generate.values()):
        distribution = distribution_of(cell)
        facts = {"NAME": distribution.name, "VERSION": distribution.version}
    return make_plan(cell.project, cell.settings, cell.env, cell.build_directory, facts)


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
        console.note_once(decision)
    for warning in planned.warnings:
        console.warn(warning)


def jobs_of(*cells: Cell) -> machine.Jobs:
    """As few as the most frugal of the cells allows."""
    asked = min(filter(None, (cell.settings[settings.JOBS] for cell in cells)), default=0)
    return machine.jobs(asked, max(cell.settings[settings.CUDA_JOB_MEMORY] for cell in cells))


@contextmanager
def compiled(cell: Cell, planned: Plan) -> Iterator[Plan]:
    """Within the block the binaries are up to date, and no other build can change them.

    Gives the whole plan, which also has what CMake installed.
    """
    with compiled_together({"": (cell, planned)}) as (execution,):
        if execution.failure:
            raise execution.failure
        if execution.taken:
            console.note(f"Objects taken from other build directories: {execution.taken}")
        yield execution.plan


@contextmanager
def compiled_together(builds: Mapping[str, tuple[Cell, Plan]]) -> Iterator[list[Execution]]:
    """As `compiled`, for named plans that have one environment. Failures are not raised."""
    jobs, executions = jobs_of(*(cell for cell, _ in builds.values())), []
    with ExitStack() as locks:
        # Always in one order, so that two runs cannot wait for each other.
        for directory in sorted(cell.root / planned.directory for cell, planned in builds.values()):
            locks.enter_context(owned(directory))
        for name, (cell, planned) in builds.items():
            announce(cell, planned)
            executions.append(execution := Execution(planned, name))
            with execution.keeping_failure():
                execution.plan = runner.install_subprojects(planned, cell.platform, jobs)
        runner.execute([each for each in executions if not each.failure], jobs)
        yield executions
