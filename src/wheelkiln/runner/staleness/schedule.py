"""Picks the steps that must run, and enters into the ledger those that then succeed."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from wheelkiln.cache import digest, stamp
from wheelkiln.planner.plan import LANGUAGES, Plan, Step
from wheelkiln.runner.staleness import offers, tools
from wheelkiln.runner.staleness.ledger import Ledger, Reads
from wheelkiln.runner.staleness.offers import Offer, Portable
from wheelkiln.runner.staleness.reads import Tracker, compiler_of

if TYPE_CHECKING:
    from wheelkiln.runner.staleness.sharing import Neighbours


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._tracker = plan, Tracker(plan)
        self._ledger = Ledger(plan.root, plan.root / plan.directory)
        self.ninja_log = plan.root / plan.directory / ".ninja_log"
        self._contexts = cache(self._context)
        self._keys = {s.output: _key(s, self._contexts(s.kind, s.arguments[0])) for s in plan.steps}
        self._portable = cache(self._as_portable)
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
        outputs = with_followers(outputs, steps)
        if not outputs:
            self._ledger.save()
        return [step for step in steps if step.output in outputs]

    @contextmanager
    def running(self, steps: Sequence[Step], ninja_log: Path) -> Iterator[list[Step]]:
        """Gives the steps as Ninja is to run them. Its log may be in another cell's directory."""
        instrumented = [self._tracker.instrumented(step) for step in steps]
        self._begin(steps)
        if ninja_log != self.ninja_log:
            self.ninja_log.symlink_to(ninja_log)
        yield instrumented
        self._enter_results()

    def neighbours(self, steps: Sequence[Step]) -> "Neighbours":
        from wheelkiln.runner.staleness.sharing import Neighbours

        headers = [step for step in self._plan.steps if step.kind.endswith("-header")]
        commands = {s.output: command for s in (*steps, *headers) if (command := self._portable(s))}
        return Neighbours(self._plan, commands)

    def is_portable(self, step: Step) -> bool:
        return step.kind in LANGUAGES and self._portable(step) is not None

    def take(self, steps: Sequence[Step], neighbours: "Neighbours") -> set[str]:
        """Gives the outputs that other cells had. The inputs of `steps` must be up to date."""
        from wheelkiln.runner.staleness.sharing import present_and_sought

        self._begin(steps)  # First, so that a file which changes from now on is noticed.
        taken = {step: read for step in steps if (read := neighbours.take(step))}
        given = self._tracker.reads_given
        self._finish({s: given(s, *present_and_sought(read)) for s, read in taken.items()})
        return {step.output for step in taken}

    def _begin(self, steps: Sequence[Step]) -> None:
        # Without its log, Ninja runs all that it is given, and then lists what succeeded.
        self.ninja_log.unlink(missing_ok=True)
        self._ledger.begin({s.output: self._keys[s.output] for s in steps}, self._keys.keys())

    def _enter_results(self) -> None:
        assert self._ledger.run
        ran, logged, reads = self._ledger.run.keys, seconds_by_output(self.ninja_log), {}
        ended = stamp(self.ninja_log)[2:3]
        for step in self._plan.steps:
            if (
                step.output in logged
                and ran.get(step.output) == self._keys[step.output]
                and stamp(self._plan.root / step.output)[2:3] <= ended
                and (read := self._tracker.reads(step))
            ):
                reads[step] = read
        self._finish(reads)

    def _finish(self, reads: Mapping[Step, Reads]) -> None:
        self._ledger.finish({step.output: read for step, read in reads.items()})
        self._is_refreshed = False
        root, offered = str(self._plan.root), {}
        for step, read in reads.items():
            if command := self._portable(step):
                seen = offers.witnesses(root, command.directories, read.files)
                key = self._keys[step.output]
                offered[command.key] = Offer(
                    step.output, key, command.directories, command.limited_api, seen
                )
        if offered:
            offers.add(self._plan.root / self._plan.directory, offered, self._keys)

    def _as_portable(self, step: Step) -> Portable | None:
        context = self._contexts(step.kind, step.arguments[0])
        return offers.portable(step, context, self._plan.directory) if step.depfile else None

    def _context(self, kind: str, program: str) -> str:
        """What bears on a result without showing in the command. Variables may hold secrets."""
        plan, compiler = self._plan, compiler_of(self._plan, kind)
        declared = sorted(item for item in plan.env.items() if item[1] is not None)
        if compiler:
            behind = (plan.launchers.get(kind), tools.identity(plan, compiler))
            return digest((declared, behind, plan.root))  # Debug info names the directory.
        found = (tools.which(plan, program), os.environ.get("PYTHONPATH"))
        return digest((declared, found, sorted(plan.generated) if kind == "generate" else ()))


def _key(step: Step, context: str) -> str:
    words = (context, str(step.declares_inputs), *step.arguments, "", *step.inputs)
    return sha256("\0".join(words).encode(errors="surrogateescape")).hexdigest()[:32]


def with_followers(outputs: Set[str], steps: Sequence[Step]) -> set[str]:
    """And the outputs of those among `steps` that follow from one."""
    readers: dict[str, list[str]] = {}
    for step in steps if outputs else ():
        for path in step.inputs:
            readers.setdefault(path, []).append(step.output)
    found, unvisited = set(outputs), list(outputs)
    while unvisited:
        unvisited += (following := set(readers.get(unvisited.pop(), ())) - found)
        found |= following
    return found


def seconds_by_output(ninja_log: Path) -> dict[str, float]:
    """Of the steps that succeeded."""
    with suppress(FileNotFoundError, ValueError):
        entries = (line.split("\t", 3) for line in os.fsdecode(ninja_log.read_bytes()).split("\n"))
        return {
            fields[3].rpartition("\t")[0]: (int(fields[1]) - int(fields[0])) / 1000
            for fields in entries
            if len(fields) == 4
        }
    return {}
