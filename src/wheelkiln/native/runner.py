"""Carries out a plan with Ninja."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from wheelkiln import console, process
from wheelkiln.files import write_if_changed
from wheelkiln.machine import Jobs
from wheelkiln.native import entries, launcher, ninjafile, stableabi
from wheelkiln.native.plan import Plan, Step
from wheelkiln.native.staleness.schedule import Schedule
from wheelkiln.platforms import Platform


def install_subprojects(plan: Plan, platform: Platform, jobs: Jobs) -> Plan:
    """Gives the plan of what is left to do. The caller holds the build folder's lock."""
    if not plan.with_installed:
        return plan
    from wheelkiln.native.cmake.building import Builder
    from wheelkiln.native.cmake.installation import installed_by

    installed = {}
    for subproject in plan.subprojects:
        Builder(plan, subproject, jobs).update()
        installed[subproject.target.name] = installed_by(subproject, plan.root, platform)
    return plan.with_installed(installed)


def execute(plan: Plan, jobs: Jobs) -> None:
    """The caller holds the build folder's lock."""
    commands = {f"{plan.folder}/compile_commands.json": json.dumps(plan.compile_commands())}
    for path, text in {**plan.files, **commands}.items():
        write_if_changed(plan.root / path, text)
    schedule = Schedule(plan)
    # Generators come first, so that one which writes the same again causes no compiling.
    if generators := _generators_to_run(plan, schedule):
        _run(plan, schedule, generators, jobs, "w")
    if steps := schedule.stale([step for step in plan.steps if step.kind != "generate"]):
        with _counting_hits(plan):
            _run(plan, schedule, steps, jobs, "a" if generators else "w")
    entries.require_exported(plan)
    stableabi.enforce(plan)


def _generators_to_run(plan: Plan, schedule: Schedule) -> list[Step]:
    """Their old outputs are removed, with any file that one of them left beside its output."""
    generators = [step for step in plan.steps if step.kind == "generate"]
    if not (stale := schedule.stale(generators) if generators else []) and generators:
        return []
    planned = {plan.root / path for path in plan.generated.values()}
    present = (plan.root / plan.folder / "generated").rglob("*")
    unplanned: list[Path] = [path for path in present if path not in planned and not path.is_dir()]
    stale = generators if unplanned else stale
    for path in (*unplanned, *(plan.root / step.output for step in stale)):
        path.unlink(missing_ok=True)
    return stale


def _run(
    plan: Plan, schedule: Schedule, steps: Sequence[Step], jobs: Jobs, log_mode: Literal["w", "a"]
) -> None:
    from wheelkiln.native.progress import Progress

    ninja_file = f"{plan.folder}/build.ninja"
    command = (process.program("ninja"), "-f", ninja_file, f"-j{jobs.total}")
    env = {**plan.env, "NINJA_STATUS": "[%f/%t] "}
    log = (plan.root / plan.folder / "build.log").open(log_mode, encoding="utf-8")
    with log, schedule.running(steps) as instrumented:
        write_if_changed(plan.root / ninja_file, ninjafile.render(plan, instrumented, jobs.cuda))
        progress = Progress(log)
        try:
            status = process.stream(command, progress.show, cwd=plan.root, env=env)
        finally:
            progress.clear()
    if status:
        raise progress.failure(jobs)


@contextmanager
def _counting_hits(plan: Plan) -> Iterator[None]:
    if cache := next(iter(plan.launchers.values()), ()):
        launcher.wake(cache, plan.env)
    before = launcher.counts(cache, plan.env) if cache else None
    yield
    if before and (after := launcher.counts(cache, plan.env)):
        hits, misses = after.hits - before.hits, after.misses - before.misses
        console.note(f"Compiler cache: {hits} hits, {misses} misses")
