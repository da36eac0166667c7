"""Which target depends on which, and on what from outside."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from operator import itemgetter
from typing import Any, TypeVar

from wheelkiln.config import Target
from wheelkiln.errors import ConfigError, Located, Problems
from wheelkiln.toolchain.libraries import condition_of

T = TypeVar("T", bound=Hashable)


class Graph:
    def __init__(self, targets: Iterable[Target]) -> None:
        self.targets = {target.name: target for target in targets}
        self.has_extensions = any(target.is_extension for target in self.targets.values())
        self._refuse_extensions_as_deps()
        self.deps_first = self._sorted()
        self._distances: dict[object, dict[str, dict[Any, int]]] = {}

    def parts(self, *targets: Target) -> list[Target]:
        """The targets and the libraries whose objects go into them, nearest first."""
        return self._reached(targets, through_shared=False)

    def inherited(self, target: Target, own: Callable[[Target], Iterable[T]]) -> list[T]:
        """What `own` gives for the target and for all that it reaches, nearest first.

        Each answer is made from those of the direct deps, so a long chain is walked only once.
        They are kept under `own`, which must therefore be the same function each time.
        """
        if own not in self._distances:
            self._distances[own] = self._distances_of(own)
        return list(self._distances[own][target.name])

    def outside_names(self, target: Target) -> list[str]:
        return [dep.text.lower() for dep in self.outside_deps(target)]

    def outside_deps(self, target: Target) -> list[Located]:
        return [dep for dep in target.deps if dep.text not in self.targets]

    def needed(self) -> list[Target]:
        """A static library that nothing links is not compiled."""
        linked = [target for target in self.targets.values() if target.is_linked]
        names = {target.name for target in self._reached(linked, through_shared=True)}
        return [target for target in self.targets.values() if target.name in names]

    @cached_property
    def exporting(self) -> set[str]:
        """The targets whose objects go into a binary that exports more than a module's entry."""
        owners = (target for target in self.targets.values() if target.shared or target.exports)
        return {target.name for target in self.parts(*owners)}

    def enforce_forbidden(self, problems: Problems) -> None:
        watched = {name.text.lower() for t in self.targets.values() for name in t.forbid_deps}

        def suspects(target: Target) -> Iterator[str]:
            names = (dep.text for dep in target.deps)
            return (name for name in names if watched & {name.lower(), condition_of(name)})

        for target in self.targets.values():
            for forbidden in target.forbid_deps:
                reached = self.inherited(target, suspects)
                if name := next((n for n in reached if _is_meant(forbidden.text, n)), None):
                    chain = self._chain(target, name)
                    way = " -> ".join((target.name, *(dep.text for dep in chain)))
                    problems.add(
                        f"{target.name} must not depend on {forbidden.text}, but it does: {way}",
                        f"The last link is at {chain[-1].location}.",
                        at=forbidden.location,
                    )

    def _chain(self, start: Target, end: str) -> list[Located]:
        """The deps on the shortest way."""
        links: dict[str, tuple[str, Located]] = {}
        for target in self._reached([start], through_shared=True):
            for dep in target.deps:
                links.setdefault(dep.text, (target.name, dep))
        chain = []
        while end != start.name:
            end, dep = links[end]
            chain.append(dep)
        return chain[::-1]

    def _reached(self, starts: Iterable[Target], *, through_shared: bool) -> list[Target]:
        queue = list(starts)
        seen = {target.name for target in queue}
        for current in queue:
            for library in self._libraries(current):
                if library.name not in seen and (through_shared or not library.shared):
                    seen.add(library.name)
                    queue.append(library)
        return queue

    def _distances_of(self, own: Callable[[Target], Iterable[T]]) -> dict[str, dict[T, int]]:
        distances: dict[str, dict[T, int]] = {}
        for target in self.deps_first:
            nearest = distances[target.name] = dict.fromkeys(own(target), 0)
            below = (
                pair for lib in self._libraries(target) for pair in distances[lib.name].items()
            )
            for item, distance in sorted(below, key=itemgetter(1)):
                nearest.setdefault(item, distance + 1)
        return distances

    def _libraries(self, target: Target) -> list[Target]:
        names = dict.fromkeys(dep.text for dep in target.deps)
        return [self.targets[name] for name in names if name in self.targets]

    def _refuse_extensions_as_deps(self) -> None:
        problems = Problems()
        for dep in (dep for target in self.targets.values() for dep in target.deps):
            if dep.text in self.targets and self.targets[dep.text].is_extension:
                message = f"{dep.text} is an extension, which nothing can link."
                problems.add(message, "Move the shared code into a library.", at=dep.location)
        problems.raise_any()

    def _sorted(self) -> list[Target]:
        edges = {name: [lib.name for lib in self._libraries(t)] for name, t in self.targets.items()}
        try:
            return [self.targets[name] for name in TopologicalSorter(edges).static_order()]
        except CycleError as error:
            cycle = error.args[1][::-1]
            dep = next(dep for dep in self.targets[cycle[0]].deps if dep.text == cycle[1])
            message = f"libraries depend on each other: {' -> '.join(cycle)}."
            hint = "Join them, or remove one of the deps."
            raise ConfigError(message, hint, at=dep.location) from None


def _is_meant(forbidden: str, name: str) -> bool:
    return forbidden.lower() == name.lower() or forbidden == condition_of(name) == "cuda"
