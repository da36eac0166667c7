"""Plans a cell's compiler invocations, and runs them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from wheelkiln import console, machine
from wheelkiln.config import settings
from wheelkiln.errors import ConfigError
from wheelkiln.files import locked_build_directory
from wheelkiln.pipeline import requirements
from wheelkiln.pipeline.backends import packing
from wheelkiln.pipeline.backends.model import (
    catch_forgotten_gpu_stack,
    note_shared_objects,
    warn_of_float_mode_flags,
)
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.fetching import fetch_all_for
from wheelkiln.planner.plan import Plan
from wheelkiln.planner.planner import make_plan
from wheelkiln.planner.prebuilt import Vendored
from wheelkiln.runner import runner
from wheelkiln.runner.execution import Execution


class Planned(NamedTuple):
    """A cell with its plan."""

    cell: Cell
    plan: Plan
    name: str = ""  # It starts the lines of progress, if there are several cells.


def plan(cell: Cell) -> Plan:
    """Check that a cell can be built in this process, fetch what it lacks, and return its plan."""
    if not cell.project.file:
        raise ConfigError(f"{cell.root} has no wheelkiln.yaml.", "Write one: wheelkiln init")
    catch_forgotten_gpu_stack(cell)
    requirements.require_met(cell)
    return fetch_all_for(lambda: _make_plan(cell, installed={}))


def announce(cell: Cell, planned: Plan) -> None:
    """Tell the user what was overridden and decided for a build, and give its warnings."""
    cell.announce_overrides()
    warn_of_float_mode_flags(cell)
    for decision in planned.decisions:
        console.note_once(decision)
    for warning in planned.warnings:
        console.warn(warning)


def jobs_for(cells: Sequence[Cell]) -> machine.Jobs:
    """Return how many compilers may run at once: as few as the most frugal of the cells allows."""
    limits = [cell.settings[settings.JOBS] for cell in cells if cell.settings[settings.JOBS]]
    memory = max(cell.settings[settings.CUDA_JOB_MEMORY] for cell in cells)
    return machine.jobs(min(limits, default=0), memory)


@contextmanager
def compiled(cell: Cell, planned: Plan) -> Iterator[Plan]:
    """Bring a cell's binaries up to date, and keep other builds from changing them in the block.

    It yields the whole plan, which also has what the CMake subprojects installed.
    """
    with compiled_together([Planned(cell, planned)]) as (execution,):
        if execution.failure:
            raise execution.failure
        note_shared_objects(execution.taken)
        yield execution.plan


@contextmanager
def compiled_together(builds: Sequence[Planned]) -> Iterator[list[Execution]]:
    """Bring the binaries of several cells up to date, and hold their locks within the block.

    Their plans must have one environment. A failure is not raised, but left in its execution.
    """
    jobs = jobs_for([build.cell for build in builds])
    with ExitStack() as locks:
        # They are always taken in one order, so that two runs cannot wait for each other.
        for directory in sorted(build.plan.root / build.plan.directory for build in builds):
            locks.enter_context(locked_build_directory(directory))
        executions = []
        for build in builds:
            announce(build.cell, build.plan)
            execution = Execution(build.plan, jobs, build.name)
            if build.plan.subprojects:
                with execution.keeping_failure():
                    installed = runner.install_subprojects(build.plan, build.cell.platform, jobs)
                    execution.plan = _make_plan(build.cell, installed)
            executions.append(execution)
        runner.execute([execution for execution in executions if not execution.failure], jobs)
        yield executions


def _make_plan(cell: Cell, installed: Mapping[str, Vendored]) -> Plan:
    """Return a cell's plan, given what its CMake subprojects have installed so far."""
    template_values = {}
    # Finding the version may run git, so it is done only where a template can use it.
    if any(generator.template for generator in cell.project.generate.values()):
        distribution = packing.describe(cell)
        template_values = {"NAME": distribution.name, "VERSION": distribution.version}
    return make_plan(
        cell.project,
        cell.settings,
        cell.env,
        cell.configuration,
        directory=cell.build_directory,
        template_values=template_values,
        installed=installed,
    )
