"""Defines a rule, and a finding: what a rule has to say about a file."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from wheelkiln.errors import listing
from wheelkiln.wheel.builds import Build

ERROR = "error"
WARNING = "warning"

_MOST_NAMES_SHOWN = 10


class Rule(str):
    """The name of a rule, as users see it, together with the rule's traits.

    Each rule is declared in the module that applies it: `Rule("summary", only_for_pypi=True)`.
    """

    only_for_pypi: bool  # Other indexes do not apply the rule.
    means_damage: bool  # A file that breaks it cannot be read, so its contents are not checked.

    def __new__(cls, name: str, *, only_for_pypi: bool = False, means_damage: bool = False) -> Self:
        rule = super().__new__(cls, name)
        rule.only_for_pypi = only_for_pypi
        rule.means_damage = means_damage
        return rule


# Several modules apply these.
MISSING_FILE = Rule("missing-file")
UNREADABLE = Rule("unreadable")
UNVERIFIED = Rule("unverified")  # for what `verify` could not test on this machine


class Finding(NamedTuple):
    """One way in which a file breaks a rule."""

    rule: str  # a Rule, or just the name of one that has no traits
    message: str
    severity: str = ERROR
    member: str | None = None  # the one file that it is about, by which users can allow it
    stops_publishing: bool = False  # Then a warning becomes an error at the gate.

    @property
    def is_only_for_pypi(self) -> bool:
        """Whether an index other than PyPI would take the file in spite of this."""
        return isinstance(self.rule, Rule) and self.rule.only_for_pypi

    @property
    def means_damage(self) -> bool:
        """Whether the file is too damaged for its contents to be checked."""
        return isinstance(self.rule, Rule) and self.rule.means_damage

    def as_json(self) -> dict[str, str | None]:
        """Return the finding as --json prints it."""
        return {
            "rule": self.rule,
            "message": self.message,
            "severity": self.severity,
            "member": self.member,
        }


def merge_builds(results: Sequence[tuple[Build | None, Iterable[Finding]]]) -> list[Finding]:
    """Return the findings of a wheel's builds. One that not all of them have names its builds."""
    labels_by_finding: dict[Finding, list[str]] = {}
    for build, findings in results:
        for finding in dict.fromkeys(findings):
            labels_by_finding.setdefault(finding, []).append(build.label if build else "")

    merged = []
    for finding, labels in labels_by_finding.items():
        place = f"In the build for {listing(labels)}: " if len(labels) < len(results) else ""
        merged.append(finding._replace(message=place + finding.message))
    return merged


def some(names: Sequence[str]) -> str:
    """Return the names as "a, b and c". A long list is cut short, and ends in "and 5 more"."""
    shown = list(names[:_MOST_NAMES_SHOWN])
    if len(names) > _MOST_NAMES_SHOWN:
        shown.append(f"{len(names) - _MOST_NAMES_SHOWN} more")
    return listing(shown)
