"""Orders the pending steps of several plans, so that what they have in common is compiled once.

Whether two commands give the same object is known only once one of them has run and told what it
read. So of the steps that look alike, a batch runs one. The others wait, and then take its result
from the object cache or run in a later batch.
"""

import os
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from wheelkiln.planner.plan import Plan, Step
from wheelkiln.runner.execution import Execution
from wheelkiln.runner.staleness import cacheentries
from wheelkiln.runner.staleness.schedule import with_dependents

if TYPE_CHECKING:
    from wheelkiln.runner.staleness.objectcache import ObjectCache


def prepare_next_batch(executions: Sequence[Execution]) -> dict[Execution, list[Step]]:
    """Take what the object cache has, and return the steps that each execution is to run now.

    An execution that has nothing to run now is left out.
    """
    first = executions[0]
    if len(executions) == 1 and not _other_directories_have_objects(first.plan):
        return {first: first.pending}

    batch = {}
    keys_in_batch: set[Hashable] = set()
    for execution in executions:
        steps = _choose_steps(execution, keys_in_batch)
        if steps:
            batch[execution] = steps
    return batch


def _choose_steps(execution: Execution, keys_in_batch: set[Hashable]) -> list[Step]:
    """Take one execution's objects from the cache, and return its steps that need not wait.

    A step waits if the cache may have its object but its inputs are not made yet, if a step that
    looks alike is in the batch already, or if it depends on a step that waits. `keys_in_batch`
    has the similarity keys of the steps that were chosen so far, and gains those chosen here.
    """
    shareable = [step for step in execution.pending if execution.schedule.is_shareable(step)]
    if not shareable:
        return execution.pending
    object_cache = execution.schedule.open_object_cache(shareable)
    taken, waiting = _take_ready_objects(execution, shareable, object_cache)

    for step in shareable:
        if step.output in taken or step.output in waiting:
            continue
        key = object_cache.similarity_key(step)
        if key in keys_in_batch:
            waiting.add(step.output)
        keys_in_batch.add(key)

    waiting = with_dependents(waiting, execution.pending)
    return [step for step in execution.pending if step.output not in waiting]


def _take_ready_objects(
    execution: Execution, steps: Sequence[Step], object_cache: "ObjectCache"
) -> tuple[set[str], set[str]]:
    """Copy the objects of `steps` from the cache where possible, so that they are not compiled.

    Return two sets of outputs: those that were taken, and those that the cache may have but that
    cannot be compared with its entries until their inputs are made.
    """
    pending_outputs = {step.output for step in execution.pending}
    ready = []
    waiting = set()
    for step in steps:
        if not object_cache.may_have(step):
            continue
        if pending_outputs.isdisjoint(step.inputs):
            ready.append(step)
        else:
            waiting.add(step.output)
    if not ready:
        return set(), waiting

    taken = execution.schedule.take_from_cache(ready, object_cache)
    execution.remove_pending(taken)
    execution.taken += len(taken)
    return taken, waiting


def _other_directories_have_objects(plan: Plan) -> bool:
    """Return whether a build directory beside the plan's has entries in the object cache."""
    parent, own_name = os.path.split(plan.root / plan.directory)
    for name in os.listdir(parent):
        if name != own_name and os.path.exists(f"{parent}/{name}/{cacheentries.FILE_NAME}"):
            return True
    return False
