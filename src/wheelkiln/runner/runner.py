"""Carries out a plan with Ninja."""

import json
from collections.abc import Sequence
from pathlib import Path

from wheelkiln.files import write_if_changed
from wheelkiln.machine import Jobs
from wheelkiln.planner.plan import Plan, Step
from wheelkiln.platforms import Platform
from wheelkiln.runner import compilercache, entries, stableabi
from wheelkiln.runner.execution import Execution
from wheelkiln.runner.staleness.schedule import Schedule


def install_subprojects(plan: Plan, platform: Platform, jobs: Jobs) -> Plan:
    """Gives the plan of what is left to do. The caller holds the build directory's lock."""
    if not plan.with_installed:
        return plan
    from wheelkiln.runner.cmake.building import Builder
    from wheelkiln.runner.cmake.installation import installed_by

    installed = {}
    for subproject in plan.subprojects:
        Builder(plan, subproject, jobs).update()
        installed[subproject.target.name] = installed_by(subproject, plan.root, platform)
    return plan.with_installed(installed)


def execute(executions: Sequence[Execution], jobs: Jobs) -> None:
    """The plans have one project and one environment, and the caller holds their locks.

    Each failure is left in its execution.
    """
    for each in executions:
        with each.keeping_failure():
            _prepare(each, jobs)
    if busy := [each for each in executions if each.pending and not each.failure]:
        with compilercache.reporting_hits([each.plan for each in busy]):
            _run_waves(busy, jobs)
    for each in (each for each in executions if not each.failure):
        with each.keeping_failure():
            entries.require_exported(each.plan)
            stableabi.enforce(each.plan)


def _prepare(execution: Execution, jobs: Jobs) -> None:
    plan = execution.plan
    commands = {f"{plan.directory}/compile_commands.json": json.dumps(plan.compile_commands())}
    for path, text in {**plan.files, **commands}.items():
        write_if_changed(plan.root / path, text)
    # Generators come first, so that one which writes the same again causes no compiling.
    if generators := _generators_to_run(plan, execution.schedule):
        from wheelkiln.runner import ninjarun

        ninjarun.run({execution: generators}, jobs)
    execution.pending = execution.schedule.stale([s for s in plan.steps if s.kind != "generate"])


def _run_waves(busy: Sequence[Execution], jobs: Jobs) -> None:
    from wheelkiln.runner import batches, ninjarun

    while busy := [each for each in busy if each.pending and not each.failure]:
        if wave := batches.next_wave(busy):
            ninjarun.run(wave, jobs)
        for each, steps in wave.items():
            each.settle({step.output for step in steps})


def _generators_to_run(plan: Plan, schedule: Schedule) -> list[Step]:
    """Their old outputs are removed, with any file that one of them left beside its output."""
    generators = [step for step in plan.steps if step.kind == "generate"]
    if not (stale := schedule.stale(generators) if generators else []) and generators:
        return []
    planned = {plan.root / path for path in plan.generated.values()}
    present = (plan.root / plan.directory / "generated").rglob("*")
    unplanned: list[Path] = [path for path in present if path not in planned and not path.is_dir()]
    stale = generators if unplanned else stale
    for path in (*unplanned, *(plan.root / step.output for step in stale)):
        path.unlink(missing_ok=True)
    return stale
