"""Picks the steps that must run, and enters into the ledger those that then succeed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from wheelkiln.cache import digest, stamp
from wheelkiln.native.plan import Plan, Step
from wheelkiln.native.staleness import tools
from wheelkiln.native.staleness.ledger import Ledger
from wheelkiln.native.staleness.reads import Tracker, compiler_of


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._tracker = plan, Tracker(plan)
        self._ledger = Ledger(plan.root, plan.root / plan.folder / "ledger")
        self._ninja_log = plan.root / plan.folder / ".ninja_log"
        context = cache(self._context)
        self._keys = {
            step.output: _key(step, context(step.kind, step.arguments[0])) for step in plan.steps
        }
        if self._ledger.run:  # That build was killed. What it had finished need not be lost.
            self._enter_results()
        self._is_refreshed = False

    def stale(self, steps: Sequence[Step]) -> list[Step]:
        """Of `steps`, with those among them that follow from one."""
        if not self._is_refreshed:
            self._ledger.refresh()
            self._is_refreshed = True
        outputs = {
            s.output for s in steps if not self._ledger.holds(s.output, self._keys[s.output])
        }
        readers: dict[str, list[str]] = {}
        for step in steps if outputs else ():
            for path in step.inputs:
                readers.setdefault(path, []).append(step.output)
        unvisited = list(outputs)
        while unvisited:
            unvisited += (following := set(readers.get(unvisited.pop(), ())) - outputs)
            outputs |= following
        if not outputs:
            self._ledger.save()
        return [step for step in steps if step.output in outputs]

    @contextmanager
    def running(self, steps: Sequence[Step]) -> Iterator[list[Step]]:
        """Gives the steps as Ninja is to run them."""
        # Without its log, Ninja runs all that it is given, and then lists what succeeded.
        self._ninja_log.unlink(missing_ok=True)
        instrumented = [self._tracker.instrumented(step) for step in steps]
        self._ledger.begin({s.output: self._keys[s.output] for s in steps}, self._keys.keys())
        yield instrumented
        self._enter_results()
        self._is_refreshed = False

    def _enter_results(self) -> None:
        assert self._ledger.run
        ran, logged, reads = self._ledger.run.keys, _logged_outputs(self._ninja_log), {}
        ended = stamp(self._ninja_log)[2:3]
        for step in self._plan.steps:
            if (
                step.output in logged
                and ran.get(step.output) == self._keys[step.output]
                and stamp(self._plan.root / step.output)[2:3] <= ended
                and (read := self._tracker.reads(step))
            ):
                reads[step.output] = read
        self._ledger.finish(reads)

    def _context(self, kind: str, program: str) -> str:
        """What bears on a result without showing in the command. Variables may hold secrets."""
        plan, compiler = self._plan, compiler_of(self._plan, kind)
        declared = sorted(item for item in plan.env.items() if item[1] is not None)
        if compiler:
            behind = (plan.launchers.get(kind), tools.identity(plan, compiler))
            return digest((declared, behind, plan.root))  # Debug info names the folder.
        found = (tools.which(plan, program), os.environ.get("PYTHONPATH"))
        return digest((declared, found, sorted(plan.generated) if kind == "generate" else ()))


def _key(step: Step, context: str) -> str:
    words = (context, str(step.declares_inputs), *step.arguments, "", *step.inputs)
    return sha256("\0".join(words).encode(errors="surrogateescape")).hexdigest()[:32]


def _logged_outputs(ninja_log: Path) -> set[str]:
    with suppress(FileNotFoundError):
        entries = (line.split("\t", 3) for line in os.fsdecode(ninja_log.read_bytes()).split("\n"))
        return {fields[3].rpartition("\t")[0] for fields in entries if len(fields) == 4}
    return set()
