"""Which target depends on which, and on what from outside."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

from wheelkiln.config import Target
from wheelkiln.errors import ConfigError, Located, Problems
from wheelkiln.toolchain.libraries import condition_of

T = TypeVar("T", bound=Hashable)


class Graph:
    """The targets of one build, joined by their `deps`. Making one refuses a cycle."""

    def __init__(self, targets: Iterable[Target]) -> None:
        self.targets = {target.name: target for target in targets}
        self.has_extensions = any(target.is_extension for target in self.targets.values())
        self._refuse_extensions_as_deps()
        # Here each target comes after all that it depends on.
        self.deps_first = self._sort_deps_first()
        self._distances: dict[object, dict[str, dict[Any, int]]] = {}

    def parts(self, *targets: Target) -> list[Target]:
        """Return the targets and the libraries whose objects go into them, nearest first."""
        return self._reached_from(targets, through_shared=False)

    def inherited(self, target: Target, own: Callable[[Target], Iterable[T]]) -> list[T]:
        """Return what `own` gives for the target and for all that it reaches, nearest first.

        Each answer is made from those of the direct deps, so a long chain is walked only once.
        They are kept under `own`, which must therefore be the same function each time.
        """
        if own not in self._distances:
            self._distances[own] = self._measure_distances(own)
        return list(self._distances[own][target.name])

    def outside_deps(self, target: Target) -> list[Located]:
        """Return the target's direct deps that are no libraries of the project."""
        return [dep for dep in target.deps if dep.text not in self.targets]

    def outside_names(self, target: Target) -> list[str]:
        """Return the names of `outside_deps`, in the lower case by which they are looked up."""
        return [dep.text.lower() for dep in self.outside_deps(target)]

    def needed(self) -> list[Target]:
        """Return the targets to compile, which leaves out static libraries that nothing links."""
        linked = [target for target in self.targets.values() if target.is_linked]
        names = {target.name for target in self._reached_from(linked, through_shared=True)}
        return [target for target in self.targets.values() if target.name in names]

    @cached_property
    def exporting(self) -> set[str]:
        """The targets whose objects go into a binary that exports more than a module's entry."""
        binaries = [target for target in self.targets.values() if target.shared or target.exports]
        return {target.name for target in self.parts(*binaries)}

    def check_forbidden_deps(self, problems: Problems) -> None:
        """Add a problem for each entry of `forbid_deps` that its target reaches all the same."""
        forbidden_anywhere: set[str] = set()
        for target in self.targets.values():
            forbidden_anywhere.update(_bare_name(name.text) for name in target.forbid_deps)

        def suspect_deps(target: Target) -> list[str]:
            """Return only the deps that some target forbids, which keeps the lists short."""
            names = [dep.text for dep in target.deps]
            return [name for name in names if forbidden_anywhere & _names_that_forbid(name)]

        for target in self.targets.values():
            for forbidden in target.forbid_deps:
                for name in self.inherited(target, suspect_deps):
                    if _bare_name(forbidden.text) in _names_that_forbid(name):
                        self._report_forbidden(target, forbidden, name, problems)
                        break

    def _report_forbidden(
        self, target: Target, forbidden: Located, reached: str, problems: Problems
    ) -> None:
        chain = self._shortest_chain(target, reached)
        way = " -> ".join((target.name, *(dep.text for dep in chain)))
        problems.add(
            f"{target.name} must not depend on {forbidden.text}, but it does: {way}",
            f"The last link is at {chain[-1].location}.",
            at=forbidden.location,
        )

    def _shortest_chain(self, start: Target, end: str) -> list[Located]:
        """Return the entries of `deps` that lead from a target to the library named `end`."""
        first_seen_in: dict[str, tuple[str, Located]] = {}
        for target in self._reached_from([start], through_shared=True):
            for dep in target.deps:
                first_seen_in.setdefault(dep.text, (target.name, dep))
        chain: list[Located] = []
        name = end
        while name != start.name:
            name, dep = first_seen_in[name]
            chain.insert(0, dep)
        return chain

    def _reached_from(self, starts: Iterable[Target], *, through_shared: bool) -> list[Target]:
        """Return `starts` and the project's libraries that they reach, breadth first.

        Unless `through_shared`, the search leaves out shared libraries and all behind them.
        """
        queue = list(starts)
        seen = {target.name for target in queue}
        for target in queue:
            for library in self._direct_libraries(target):
                if library.name not in seen and (through_shared or not library.shared):
                    seen.add(library.name)
                    queue.append(library)
        return queue

    def _measure_distances(self, own: Callable[[Target], Iterable[T]]) -> dict[str, dict[T, int]]:
        """Return, for each target, how many deps away each item of `own` is. Nearest come first."""
        distances: dict[str, dict[T, int]] = {}
        for target in self.deps_first:
            below: list[tuple[T, int]] = []
            for library in self._direct_libraries(target):
                below += distances[library.name].items()
            nearest = dict.fromkeys(own(target), 0)
            for item, distance in sorted(below, key=lambda pair: pair[1]):
                nearest.setdefault(item, distance + 1)
            distances[target.name] = nearest
        return distances

    def _direct_libraries(self, target: Target) -> list[Target]:
        """Return the project's libraries that the target's own `deps` name, each once."""
        names = dict.fromkeys(dep.text for dep in target.deps)
        return [self.targets[name] for name in names if name in self.targets]

    def _refuse_extensions_as_deps(self) -> None:
        problems = Problems()
        for target in self.targets.values():
            for dep in target.deps:
                if dep.text in self.targets and self.targets[dep.text].is_extension:
                    message = f"{dep.text} is an extension, which nothing can link."
                    problems.add(message, "Move the shared code into a library.", at=dep.location)
        problems.raise_any()

    def _sort_deps_first(self) -> list[Target]:
        """Return the targets with each after its deps, or raise an error that shows a cycle."""
        edges = {}
        for name, target in self.targets.items():
            edges[name] = [library.name for library in self._direct_libraries(target)]
        try:
            return [self.targets[name] for name in TopologicalSorter(edges).static_order()]
        except CycleError as error:
            cycle = list(reversed(error.args[1]))
            first_link = next(dep for dep in self.targets[cycle[0]].deps if dep.text == cycle[1])
            message = f"libraries depend on each other: {' -> '.join(cycle)}."
            hint = "Join them, or remove one of the deps."
            raise ConfigError(message, hint, at=first_link.location) from None


def _names_that_forbid(dep: str) -> set[str]:
    """Return the bare names in `forbid_deps` that cover a library. cuda covers all of CUDA's."""
    return {_bare_name(dep), condition_of(dep)}


def _bare_name(library: str) -> str:
    """Return a library's name in lower case and without lib in front, as cudart for libcudart."""
    return re.sub("^lib(?=.)", "", library.lower())
