"""Runs Ninja once, for the steps of one plan or of several, in one pool of jobs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from wheelkiln import process
from wheelkiln.files import write_if_changed
from wheelkiln.machine import Jobs
from wheelkiln.planner.plan import GPU_LANGUAGES, Step
from wheelkiln.runner import compilercache, ninjafile
from wheelkiln.runner.execution import Execution
from wheelkiln.runner.progress import STATUS_FORMAT, Progress, parse_step_title
from wheelkiln.runner.staleness.schedule import read_ninja_durations


def run_batch(batch: Mapping[Execution, Sequence[Step]], jobs: Jobs) -> None:
    """Run the given steps of each execution with one Ninja, and log those that succeed.

    The plans have one project and one environment. The Ninja file and Ninja's log go into the
    first plan's build directory. A failed step sets the `failure` of its own execution only.
    """
    first = next(iter(batch))
    plan = first.plan
    jobs = jobs.with_threads(_count_gpu_threads(batch))
    ninja_log = first.schedule.ninja_log
    ninja_file = f"{plan.directory}/build.ninja"
    command = [process.program("ninja"), "-f", ninja_file, f"-j{jobs.total}"]
    if len(batch) > 1:
        command.append("-k0")  # One plan's failure must not stop the others.
    env = {**compilercache.without_direct_mode(plan.env), "NINJA_STATUS": STATUS_FORMAT}

    with ExitStack() as stack:
        progress = {}
        for execution in batch:
            transcript = stack.enter_context(execution.open_transcript())
            progress[execution] = Progress(transcript)
        edges = []
        for execution, steps in batch.items():
            instrumented = stack.enter_context(execution.schedule.running(steps, ninja_log))
            for step in instrumented:
                edges.append(ninjafile.Edge(execution.plan, step, execution.title_prefix))
        write_if_changed(plan.root / ninja_file, ninjafile.render(edges, plan.directory, jobs.cuda))

        router = _OutputRouter(progress, default=first)
        try:
            status = process.stream(command, router.show, cwd=plan.root, env=env)
        finally:
            progress[first].clear_status_line()

    durations = read_ninja_durations(ninja_log)  # It has only the steps that succeeded.
    for execution, steps in batch.items():
        execution.seconds += sum(durations.get(step.output, 0) for step in steps)
        all_succeeded = all(step.output in durations for step in steps)
        if status and (len(batch) == 1 or not all_succeeded):
            execution.failure = progress[execution].explain_failure(jobs)


def _count_gpu_threads(batch: Mapping[Execution, Sequence[Step]]) -> int:
    """Return the most threads that any GPU compiler of a batch runs."""
    most = 1
    for execution, steps in batch.items():
        plan = execution.plan
        commands = [step.arguments for step in steps if step.kind in GPU_LANGUAGES]
        if commands and plan.toolchain:
            from wheelkiln.planner.stacks.threads import most_threads

            most = max(most, most_threads(commands, plan.env, plan.toolchain, plan.root))
    return most


class _OutputRouter:
    """Hands each line that Ninja prints to the progress display of the plan that it is about."""

    def __init__(self, progress: Mapping[Execution, Progress], default: Execution) -> None:
        self._progress = progress
        self._default = default
        self._current = default

    def show(self, line: str) -> None:
        """Pass a line on. A step's output follows its title, so it goes where the title went."""
        title = parse_step_title(line)
        if title is not None:
            self._current = self._find_owner(title)
        self._progress[self._current].show(line)

    def _find_owner(self, title: str) -> Execution:
        """Return the execution whose name starts a step's title, or else the default one."""
        for execution in self._progress:
            if title.startswith(execution.title_prefix):
                return execution
        return self._default
