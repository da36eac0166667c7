"""Orders the pending steps of several plans, so that what they have in common is compiled once.

Whether two commands give the same object is known only once one of them has run and told what it
read. So of the steps that look alike, a wave runs one, and the others wait for its result.
"""

import os
from collections.abc import Hashable, Sequence

from wheelkiln.planner.plan import Step
from wheelkiln.runner.execution import Execution
from wheelkiln.runner.staleness import offers
from wheelkiln.runner.staleness.schedule import with_followers


def next_wave(executions: Sequence[Execution]) -> dict[Execution, list[Step]]:
    """Takes the objects that other cells have, and gives the steps to run now."""
    if len(executions) == 1 and not _has_neighbours(executions[0]):
        return {executions[0]: executions[0].pending}
    represented: set[Hashable] = set()
    shares = {each: _share(each, represented) for each in executions}
    return {each: steps for each, steps in shares.items() if steps}


def _share(execution: Execution, represented: set[Hashable]) -> list[Step]:
    schedule = execution.schedule
    portable = list(filter(schedule.is_portable, execution.pending))
    if not portable:
        return execution.pending
    neighbours, unmade = schedule.neighbours(portable), {s.output for s in execution.pending}
    offered = list(filter(neighbours.may_have, portable))
    waiting = {step.output for step in offered if not unmade.isdisjoint(step.inputs)}
    ready = [step for step in offered if step.output not in waiting]
    taken = schedule.take(ready, neighbours) if ready else set()
    execution.settle(taken)
    execution.taken += len(taken)
    for step in (s for s in portable if s.output not in taken and s.output not in waiting):
        if (likeness := neighbours.likeness(step)) in represented:
            waiting.add(step.output)
        represented.add(likeness)
    waiting = with_followers(waiting, execution.pending)
    return [step for step in execution.pending if step.output not in waiting]


def _has_neighbours(execution: Execution) -> bool:
    parent, own = os.path.split(execution.plan.root / execution.plan.directory)
    others = (name for name in os.listdir(parent) if name != own)
    return any(os.path.exists(f"{parent}/{name}/{offers.FILE}") for name in others)
