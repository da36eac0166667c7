"""Which target depends on which, and on what from outside."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from wheelkiln.config import Target
from wheelkiln.errors import ConfigError, Located, Problems
from wheelkiln.toolchain.libraries import condition_of


class Graph:
    def __init__(self, targets: Iterable[Target]) -> None:
        self.targets = {target.name: target for target in targets}
        self._refuse_extensions_as_deps()
        self._refuse_cycles()

    def closure(self, target: Target, *, through_shared: bool = True) -> list[Target]:
        """The target and the libraries that it reaches, nearest first."""
        reached = {target.name: target}
        queue = [target]
        for current in queue:
            if current is target or through_shared or not current.shared:
                new = [lib for lib in self._libraries(current) if lib.name not in reached]
                reached |= {library.name: library for library in new}
                queue += new
        return list(reached.values())

    def outside_deps(self, target: Target) -> list[Located]:
        return [dep for dep in target.deps if dep.text not in self.targets]

    def needed(self) -> list[Target]:
        """A static library that nothing links is not compiled."""
        linked = (target for target in self.targets.values() if target.is_linked)
        names = {reached.name for target in linked for reached in self.closure(target)}
        return [target for target in self.targets.values() if target.name in names]

    def enforce_forbidden(self, problems: Problems) -> None:
        for target in self.targets.values():
            for forbidden in target.forbid_deps:
                for chain, link in self._chains(target):
                    if _is_meant(forbidden.text, chain[-1]):
                        problems.add(
                            f"{target.name} must not depend on {forbidden.text},"
                            f" but it does: {' -> '.join(chain)}",
                            f"The last link is at {link.location}.",
                            at=forbidden.location,
                        )
                        break

    def _chains(self, start: Target) -> Iterator[tuple[tuple[str, ...], Located]]:
        """The shortest way to each thing that `start` reaches."""
        seen = {start.name}
        queue: list[tuple[Target, tuple[str, ...]]] = [(start, (start.name,))]
        for target, way in queue:
            for dep in target.deps:
                yield (*way, dep.text), dep
                if dep.text in self.targets and dep.text not in seen:
                    seen.add(dep.text)
                    queue.append((self.targets[dep.text], (*way, dep.text)))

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

    def _refuse_cycles(self) -> None:
        edges = {name: [lib.name for lib in self._libraries(t)] for name, t in self.targets.items()}
        try:
            TopologicalSorter(edges).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            dep = next(dep for dep in self.targets[cycle[0]].deps if dep.text == cycle[1])
            message = f"libraries depend on each other: {' -> '.join(cycle)}."
            hint = "Join them, or remove one of the deps."
            raise ConfigError(message, hint, at=dep.location) from None


def _is_meant(forbidden: str, name: str) -> bool:
    return forbidden.lower() == name.lower() or forbidden == condition_of(name) == "cuda"
