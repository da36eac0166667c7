"""Composes layers into the settings of one build."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from wheelkiln.config import settings
from wheelkiln.config.catalogue import Catalogue
from wheelkiln.config.environment import (
    environment_assignments,
    is_variable,
    passed_on_assignments,
    variable_at,
)
from wheelkiln.config.layers import Assignment, Layer, parse_set
from wheelkiln.config.project import OWN_BACKEND, Project
from wheelkiln.config.selection import Selection
from wheelkiln.config.settings import Merge, Setting
from wheelkiln.errors import Located, Location, Problem, Problems
from wheelkiln.gpu.nvidia import capabilities
from wheelkiln.platforms import Platform
from wheelkiln.python import PythonVersion

MAX_USES_DEPTH = 100

T = TypeVar("T")


class Resolved(NamedTuple):
    value: Any
    effective: tuple[Assignment, ...] = ()
    overridden: tuple[Assignment, ...] = ()


class Settings:
    """Every setting's value, with the assignments that made it and those that lost."""

    def __init__(self, assignments: list[Assignment], configs: tuple[str, ...] = ()) -> None:
        self.configs, self._assignments = configs, assignments
        entries = {key: Resolved(setting.default) for key, setting in settings.BY_KEY.items()}
        for assignment in assignments:
            key = assignment.setting.key
            entries[key] = _apply(entries[key], assignment)
        self.entries: Mapping[str, Resolved] = entries

    def __getitem__(self, setting: Setting[T]) -> T:
        return cast(T, self.entries[setting.key].value)

    @property
    def platform(self) -> Platform:
        """The one to build for."""
        return Platform.of(self[settings.CPU])

    @property
    def abi3(self) -> PythonVersion | None:
        """The oldest Python of the stable ABI that is asked for, if one is."""
        oldest = self[settings.ABI3]
        return PythonVersion.parse(oldest) if oldest else None

    @property
    def variables(self) -> dict[str, str]:
        """The setting `env`, for a process."""
        return {name: value or "" for name, value in self[settings.ENV].items()}

    @property
    def from_environment(self) -> list[str]:
        """The variables that have a part in these settings."""
        return _variables(a for entry in self.entries.values() for a in entry.effective)

    @property
    def lost_from_environment(self) -> list[str]:
        return _variables(a for entry in self.entries.values() for a in entry.overridden)

    def after(self, last: Assignment) -> "Settings":
        return Settings([*self._assignments, last], self.configs)

    def rewritten(self, setting: Setting[T], value: T) -> "Settings":
        """The assignment that won keeps its place, with this value."""
        winner = self.entries[setting.key].effective[-1]
        assignments = [a._replace(value=value) if a == winner else a for a in self._assignments]
        return Settings(assignments, self.configs)

    def variable_location(self, name: str) -> Location:
        """Where this entry of `env` was last set."""
        effective = self.entries[settings.ENV.key].effective
        return [each.location for each in effective if name in each.value][-1]

    def flags_in(self, *names: str) -> list[Located]:
        """The words of these entries of `env`."""
        texts = ((name, self.variables.get(name, "")) for name in names)
        return [Located(w, self.variable_location(n)) for n, text in texts for w in text.split()]

    def location(self, *candidates: Setting[Any]) -> Location | None:
        """Where the first of them that does not have its default was last set."""
        assigned = (self.entries[setting.key].effective for setting in candidates)
        return next((effective[-1].location for effective in assigned if effective), None)

    def overrides_by_environment(self) -> Iterator[Problem]:
        """Values in files that lost to a variable."""
        for key, winner, loser in self._contests():
            if is_variable(winner):
                yield Problem(f"{winner} overrides {key} from {loser}.")

    def overrides_of_environment(self) -> Iterator[Problem]:
        for key, winner, loser in self._contests():
            if is_variable(loser):
                yield Problem(f"{loser} has no effect, because {winner} sets {key}.")

    def _contests(self) -> Iterator[tuple[str, Location, Location]]:
        for key, (value, effective, overridden) in self.entries.items():
            for loser in overridden:
                if loser.setting is settings.ENV:
                    yield from self._contested_variables(loser)
                elif loser.value != value:
                    yield key, effective[0].location, loser.location

    def _contested_variables(self, loser: Assignment) -> Iterator[tuple[str, Location, Location]]:
        kept, first = self[settings.ENV], self.entries[settings.ENV.key].effective[0]
        for name, text in loser.value.items():
            if name not in kept:
                yield settings.ENV.key, first.location, loser.location
            elif kept[name] != text:
                yield f"{settings.ENV.key}.{name}", self.variable_location(name), loser.location


def _variables(assignments: Iterable[Assignment]) -> list[str]:
    return sorted({variable_at(a.location) for a in assignments if is_variable(a.location)})


def _apply(before: Resolved, new: Assignment) -> Resolved:
    if new.merge is Merge.LAST:
        value, lost = new.value, before.effective
    elif new.merge is Merge.PER_KEY:
        value = before.value | new.value
        lost = tuple(old for old in before.effective if old.value.keys() <= new.value.keys())
    else:
        value, lost = before.value + new.value, ()
        if new.setting is settings.CUDA_CAPABILITIES:
            value = capabilities.canonical(value)
        elif new.setting is settings.ROCM_TARGETS:
            from wheelkiln.gpu.amd import spellings

            value = spellings.canonical(value, new.location)
    return Resolved(
        value,
        (*(old for old in before.effective if old not in lost and old != new), new),
        tuple(old for old in (*before.overridden, *lost) if old != new),
    )


def resolve(project: Project, selection: Selection, environ: Mapping[str, str]) -> Settings:
    """Applies defaults, the environment, the variant, each --config and each --set."""
    problems = Problems()
    composer = _Composer(project.catalogue, problems)
    # These come first, since a project's `env` is there to decide what its compilers see.
    is_other = project.backend != OWN_BACKEND
    composer.assignments += passed_on_assignments(environ, to_other_backend=is_other)
    composer.apply(project.defaults)
    composer.assignments += environment_assignments(environ, problems)
    with problems.gathering():
        if selection.variant is not None:
            composer.apply(project.variants[project.one_variant(selection.variant)])
    for name in selection.configs:
        composer.insist_on(Located(name, Location("--config")))
    for argument in selection.sets:
        with problems.gathering():
            composer.assignments.append(parse_set(argument))
    problems.raise_any()
    return Settings(composer.assignments, tuple(composer.applied))


class _Composer:
    def __init__(self, catalogue: Catalogue, problems: Problems) -> None:
        self._catalogue = catalogue
        self._problems = problems
        self.assignments: list[Assignment] = []
        self.applied: dict[str, None] = {}

    def apply(self, layer: Layer, chain: tuple[str, ...] = ()) -> None:
        for used in layer.uses:
            self._use(used, chain)
        self.assignments += layer.assignments

    def insist_on(self, config: Located) -> None:
        """A config that was applied before sets its values again, but adds no flag twice."""
        if config.text not in self.applied:
            self._use(config, ())
            return
        again = _Composer(self._catalogue, self._problems)
        again._use(config, ())
        self.assignments += [a for a in again.assignments if a.merge is not Merge.APPEND]

    def _use(self, config: Located, chain: tuple[str, ...]) -> None:
        name, location = config
        if name in chain:
            cycle = " -> ".join((*chain[chain.index(name) :], name))
            message = f"configs use each other: {cycle}."
            self._problems.add(message, "Remove one `uses`.", at=location)
        elif len(chain) >= MAX_USES_DEPTH:
            self._problems.add(f"uses goes deeper than the limit of {MAX_USES_DEPTH}.", at=location)
        elif name not in self.applied:
            with self._problems.gathering():
                for layer in self._catalogue.layers(name, location):
                    self.apply(layer, (*chain, name))
            self.applied[name] = None
