"""Notices what Ninja does not: a damaged output, and a source replaced by an older file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wheelkiln.cache import stamp
from wheelkiln.native.plan import Plan, Step


@contextmanager
def stamped(plan: Plan) -> Iterator[None]:
    """Around a run of Ninja. Outputs that are not as the last run left them are removed first."""
    file, stamps = plan.root / plan.folder / "stamps.json", {}
    with suppress(OSError, ValueError, TypeError):
        stamps = dict(json.loads(file.read_bytes()))
    for step in plan.steps:
        if step.output in stamps and stamps[step.output] != _stamps_of(plan, step):
            (plan.root / step.output).unlink(missing_ok=True)
    # If this run is killed, Ninja's own log decides, and no finished work is lost.
    file.unlink(missing_ok=True)
    try:
        yield
    finally:
        stamps |= {step.output: _stamps_of(plan, step) for step in plan.steps}
        with suppress(OSError):
            file.write_text(json.dumps(stamps))


def _stamps_of(plan: Plan, step: Step) -> list[int]:
    paths = (step.output, *step.inputs) if step.kind != "link" else (step.output,)
    return [number for path in paths for number in stamp(os.path.join(plan.root, path))]
