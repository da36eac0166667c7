"""Findings say what Zenodo would refuse (errors), and what it would mangle or ignore (warnings)."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from wheelkiln.errors import Location, Problem, reading_order, suggestion
from wheelkiln.zenodo.value import Value

Severity = Literal["error", "warning"]


class Finding(NamedTuple):
    """One problem in the metadata, with the name of the rule that found it."""

    severity: Severity
    rule: str
    problem: Problem


class Findings:
    """This collects the findings of a check, and has the tests that many rules share.

    With `strict`, a value that Zenodo would drop is an error instead of a warning. That suits
    the project's own `zenodo:` block, where such a value is a mistake.
    """

    def __init__(self, *, strict: bool = False) -> None:
        self._findings: list[Finding] = []
        self._is_strict = strict

    def in_reading_order(self) -> list[Finding]:
        """Return every finding once, sorted by file and line."""
        unique_findings = dict.fromkeys(self._findings)
        return sorted(unique_findings, key=lambda finding: reading_order(finding.problem))

    def problems(self, severity: Severity) -> list[Problem]:
        """Return the problems of one severity, sorted by file and line."""
        findings = self.in_reading_order()
        return [finding.problem for finding in findings if finding.severity == severity]

    def error(self, rule: str, message: str, location: Location, *hints: str) -> None:
        """Report something that Zenodo would refuse."""
        self._add("error", rule, Problem(message, location, hints))

    def warn(self, rule: str, message: str, location: Location, *hints: str) -> None:
        """Report something that Zenodo would mangle or ignore."""
        self._add("warning", rule, Problem(message, location, hints))

    def report_dropped(self, rule: str, message: str, location: Location, *hints: str) -> None:
        """Report a value that Zenodo would drop: as an error if strict, or else as a warning."""
        if self._is_strict:
            self.error(rule, message, location, *hints)
        else:
            self.warn(rule, message, location, *hints)

    def _add(self, severity: Severity, rule: str, problem: Problem) -> None:
        """Record a finding, without its empty hints."""
        hints = tuple(hint for hint in problem.hints if hint)
        self._findings.append(Finding(severity, rule, problem._replace(hints=hints)))

    def expect_text(self, value: Value, name: str) -> bool:
        """Return whether a value is a string, and report an error about `name` if it is not."""
        if isinstance(value.data, str):
            return True
        hint = "Quote it." if isinstance(value.data, int | float) else "Write one string."
        self.error("type", f"{name} must be text, not {value.describe()}.", value.location, hint)
        return False

    def expect_text_field(self, parent: Value, key: str, owner: str, hint: str) -> bool:
        """Return whether `parent` has a string under `key` that is not blank, or report an error.

        `owner` is what the message calls the parent, such as "a grant".
        """
        value = parent.get(key)
        is_blank = isinstance(value.data, str) and not value.text.strip()
        if value.data is None or is_blank:
            self.error("required", f"{owner} has no {key}.", value.location, hint)
            return False
        return self.expect_text(value, key)

    def expect_one_of(
        self, value: Value, name: str, choices: Collection[str], *, any_case: bool = False
    ) -> None:
        """Report an error about `name` unless the value is one of the strings in `choices`."""
        if not self.expect_text(value, name):
            return
        if value.text in choices:
            return
        if any_case and value.text.lower() in [choice.lower() for choice in choices]:
            return
        message = f"Zenodo does not know the {name} {value.describe()}."
        self.error("vocabulary", message, value.location, suggestion(value.text, choices))

    def expect_known_keys(self, value: Value, owner: str, known_keys: Collection[str]) -> None:
        """Report each key of an object that Zenodo would drop. `owner` names the object."""
        for key in value.find_unknown_keys(known_keys):
            message = f"{key.name!r} is not a key of {owner}, and Zenodo would drop it."
            self.report_dropped("unknown-key", message, key.location, key.hint)

    def expect_objects(
        self, value: Value, name: str, known_keys: Collection[str], example: str
    ) -> Iterator[Value]:
        """Yield the objects of a list, and report their unknown keys and anything else in it.

        `example` is one valid object as JSON, for the hints.
        """
        if not isinstance(value.data, list):
            message = f"{name} must be a list, not {value.describe()}."
            self.error("type", message, value.location, f"Write [{example}].")
        for item in value.items:
            if isinstance(item.data, dict):
                self.expect_known_keys(item, name, known_keys)
                yield item
            else:
                message = f"an item of {name} must be an object, not {item.describe()}."
                self.error("type", message, item.location, f"Write {example}.")
