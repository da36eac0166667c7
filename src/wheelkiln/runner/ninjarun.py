"""One run of Ninja, for the steps of one plan or of several, in one pool of jobs."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from wheelkiln import process
from wheelkiln.files import write_if_changed
from wheelkiln.machine import Jobs
from wheelkiln.planner.plan import Step
from wheelkiln.runner import ninjafile
from wheelkiln.runner.execution import Execution
from wheelkiln.runner.progress import Progress
from wheelkiln.runner.staleness.schedule import seconds_by_output


def run(shares: Mapping[Execution, Sequence[Step]], jobs: Jobs) -> None:
    """The plans have one project and one environment. A failure ends only its own execution."""
    first = next(iter(shares))
    plan, ninja_log = first.plan, first.schedule.ninja_log
    ninja_file, keeps_going = f"{plan.directory}/build.ninja", ["-k0"] * (len(shares) > 1)
    command = (process.program("ninja"), "-f", ninja_file, f"-j{jobs.total}", *keeps_going)
    with ExitStack() as stack:
        progress = {each: Progress(stack.enter_context(each.open_log())) for each in shares}
        instrumented = [
            (each.label, each.plan, stack.enter_context(each.schedule.running(steps, ninja_log)))
            for each, steps in shares.items()
        ]
        write_if_changed(plan.root / ninja_file, ninjafile.render(instrumented, jobs.cuda))
        speaker = first

        def show(line: str) -> None:
            nonlocal speaker  # A step's output follows its title.
            if status := re.match(r"\[\d+/\d+\] ", line):
                speaker = next((e for e in shares if line.startswith(e.label, status.end())), first)
            progress[speaker].show(line)

        env = {**plan.env, "NINJA_STATUS": "[%f/%t] "}
        try:
            status = process.stream(command, show, cwd=plan.root, env=env)
        finally:
            progress[first].clear()
    seconds = seconds_by_output(ninja_log)
    for each, steps in shares.items():
        each.seconds += sum(seconds.get(step.output, 0) for step in steps)
        if status and (len(shares) == 1 or any(step.output not in seconds for step in steps)):
            each.failure = progress[each].failure(jobs)
