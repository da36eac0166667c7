"""Lists and applies the rules for a wheel's contents, and shows what `check` has found.

An index's own rules come first, for wheels and sdists alike. They are in `rules.upload`.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from wheelkiln import console
from wheelkiln.audit.rules.checked import CheckedWheel
from wheelkiln.audit.rules.findings import ERROR, Finding, merge_builds
from wheelkiln.errors import WheelkilnError

# Each finding, with the file that it is about.
Findings = list[tuple[Path, Finding]]

# Modules in audit/rules, in the order of their findings. Each declares its rules with `Rule`, and
# has a function `check(wheel: CheckedWheel)` that yields findings.
RULE_MODULES = (
    "project",  # size_limit, contents and packages
    "targets",  # forbid_deps and exports
    "loading",  # missing libraries and symbols
    "othersystems",  # the same for Windows and macOS
    "gpus",
    "baseline",
    "tags",
    "system",
    "floatmode",
    "requirements",
)
# These see the wheel as it is. The others see each build as a wheel without launchers.
_FOR_WHOLE_WHEEL = ("project", "baseline")
# These know only Linux, and see no binary for another system.
_FOR_LINUX = ("loading", "system", "floatmode")
_MOST_MEMBERS_SHOWN = 20


def check_wheel_contents(wheel: CheckedWheel, builds: Sequence[CheckedWheel] = ()) -> list[Finding]:
    """Apply every rule for a wheel's contents to it or to its builds, and return the findings."""
    findings: list[Finding] = []
    for name in RULE_MODULES:
        rules = import_module(f"wheelkiln.audit.rules.{name}")
        if name in _FOR_WHOLE_WHEEL:
            findings += rules.check(wheel)
            continue
        shown = builds or [wheel]
        if name in _FOR_LINUX:
            shown = [each.for_linux for each in shown]
        findings += merge_builds([(each.view.build, rules.check(each)) for each in shown])
    return findings


def show(findings: Findings, say: Callable[[str], None] = console.result) -> None:
    """Print one line for each finding with `say`, and mark it in the log of a CI job.

    If one rule finds fault with many members of a file, the last of them are only counted.
    """
    counts = Counter[tuple[Path, str]]()
    for path, finding in findings:
        if finding.member:
            counts[path, finding.rule] += 1
            if counts[path, finding.rule] > _MOST_MEMBERS_SHOWN:
                continue
        line = f"{path}: {finding.severity}: {console.printable(finding.message)} [{finding.rule}]"
        say(line)
        console.annotate(finding.severity, line)
    for (path, rule), count in counts.items():
        if count > _MOST_MEMBERS_SHOWN:
            say(f"{path}: and {count - _MOST_MEMBERS_SHOWN} more like those [{rule}]")


def require_no_errors(findings: Findings, hint: str | None = None) -> None:
    """Raise WheelkilnError, with the hint, if any finding is an error. Warnings pass."""
    errors = [finding for _path, finding in findings if finding.severity == ERROR]
    if errors:
        noun = "error" if len(errors) == 1 else "errors"
        raise WheelkilnError(f"The check found {len(errors)} {noun}.", hint)
