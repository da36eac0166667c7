"""Decides which findings the user has overruled, by naming their rule or their file."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from wheelkiln.audit.check import Findings
from wheelkiln.audit.rules.findings import Finding
from wheelkiln.audit.rules.secrets import SECRET
from wheelkiln.errors import Located, Problems
from wheelkiln.patterns import matcher


class Allowances:
    """The items of `release.allow` and `--allow`.

    Each is the name of a rule, the file name of a wheel or sdist, or a pattern of its members.
    """

    def __init__(self, items: Iterable[Located], included: Iterable[str] = ()) -> None:
        """Raise ConfigError for an item, such as *, that would overrule without naming.

        `included` are the patterns under `include`. One that spells out a file's name allows that
        file to be a secret.
        """
        self._included_names = {pattern.rpartition("/")[2] for pattern in included}
        problems = Problems()
        self._items = []
        for item in items:
            self._items.append(item.text)
            if not re.search(r"[^\W_]", item.text):
                message = f"{item.text} names no rule and no file, so it cannot be allowed."
                problems.add(message, "Write a rule's name, or a member's path.", at=item.location)
        problems.raise_any()

    def remove_overruled(self, findings: Findings) -> Findings:
        """Return the findings that are not allowed."""
        return [(path, finding) for path, finding in findings if not self.overrules(path, finding)]

    def overrules(self, path: Path, finding: Finding) -> bool:
        """Return whether a finding about the file at `path` is allowed. Damage never is."""
        if finding.means_damage:
            return False
        if finding.rule in self._items or path.name in self._items:
            return True
        if not finding.member:
            return False
        if finding.rule == SECRET and finding.member.rpartition("/")[2] in self._included_names:
            return True
        # A wheel's demo/key.pem is the sdist's src/demo/key.pem, and one item is to serve both.
        parts = finding.member.split("/")
        return any(self._matches("/".join(parts[start:])) for start in range(len(parts)))

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        """The test of whether one of the items, taken as a pattern, matches a member."""
        return matcher(self._items)
