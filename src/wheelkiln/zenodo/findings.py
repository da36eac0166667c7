"""Gathers what Zenodo would refuse (errors), and what it would mangle or ignore (warnings)."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from wheelkiln.errors import Location, Problem, reading_order, suggestion
from wheelkiln.zenodo.value import Value


class Finding(NamedTuple):
    severity: Literal["error", "warning"]
    rule: str
    problem: Problem


class Findings:
    """`strict` is for the project's own block, where a key that Zenodo drops is a mistake."""

    def __init__(self, *, strict: bool = False) -> None:
        self._found: list[Finding] = []
        self._strict = strict

    def all(self) -> list[Finding]:
        return sorted(dict.fromkeys(self._found), key=lambda found: reading_order(found.problem))

    def problems(self, severity: str) -> list[Problem]:
        return [found.problem for found in self.all() if found.severity == severity]

    def error(self, rule: str, message: str, location: Location, *hints: str) -> None:
        problem = Problem(message, location, tuple(filter(None, hints)))
        self._found.append(Finding("error", rule, problem))

    def warn(self, rule: str, message: str, location: Location, *hints: str) -> None:
        problem = Problem(message, location, tuple(filter(None, hints)))
        self._found.append(Finding("warning", rule, problem))

    def dropped(self, rule: str, message: str, location: Location, *hints: str) -> None:
        (self.error if self._strict else self.warn)(rule, message, location, *hints)

    def is_text(self, value: Value, name: str) -> bool:
        if not isinstance(value.data, str):
            hint = "Quote it." if isinstance(value.data, int | float) else "Write one string."
            self.error("type", f"{name} must be text, not {value.shown()}.", value.location, hint)
        return isinstance(value.data, str)

    def required_text(self, parent: Value, key: str, owner: str, hint: str) -> bool:
        value = parent.get(key)
        if value.data is None or (isinstance(value.data, str) and not value.text.strip()):
            self.error("required", f"{owner} has no {key}.", value.location, hint)
            return False
        return self.is_text(value, key)

    def one_of(
        self, value: Value, name: str, choices: Collection[str], *, any_case: bool = False
    ) -> None:
        if not self.is_text(value, name) or value.text in choices:
            return
        if not (any_case and value.text.lower() in map(str.lower, choices)):
            message = f"Zenodo does not know the {name} {value.shown()}."
            self.error("vocabulary", message, value.location, suggestion(value.text, choices))

    def known_keys(self, value: Value, owner: str, keys: Collection[str]) -> None:
        for key, location, hint in value.unknown_keys(keys):
            message = f"{key!r} is not a key of {owner}, and Zenodo would drop it."
            self.dropped("unknown-key", message, location, hint)

    def objects(
        self, value: Value, name: str, keys: Collection[str], example: str
    ) -> Iterator[Value]:
        """The objects of a list. Anything else is reported, and so are their unknown keys."""
        if not isinstance(value.data, list):
            message = f"{name} must be a list, not {value.shown()}."
            self.error("type", message, value.location, f"Write [{example}].")
        for item in value.items:
            if isinstance(item.data, dict):
                self.known_keys(item, name, keys)
                yield item
            else:
                message = f"an item of {name} must be an object, not {item.shown()}."
                self.error("type", message, item.location, f"Write {example}.")
