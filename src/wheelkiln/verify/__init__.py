"""Installs a wheel into a new environment, away from the source tree, and tests it there."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.audit.allowances import Allowances
from wheelkiln.audit.check import show
from wheelkiln.audit.rules.findings import ERROR, Finding
from wheelkiln.audit.rules.floatmode import FLOAT_MODE
from wheelkiln.errors import Problems, WheelkilnError
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.check import allowances_of
from wheelkiln.platforms import Platform
from wheelkiln.verify.age import check_age
from wheelkiln.verify.contents import read_contents
from wheelkiln.verify.emulation import find_emulator
from wheelkiln.verify.environment import Environment
from wheelkiln.verify.importtest import UNVERIFIED, ImportTest
from wheelkiln.wheel.wheelfile import open_wheel

# The words that follow "verified" when there is a warning of that rule.
_RESERVATIONS_BY_RULE = {
    UNVERIFIED: " in part",
    "stub": " against the driver's stub",
    "emulated": " under qemu",
}


class Verification(NamedTuple):
    """The result of testing one wheel."""

    passed: list[str]  # the titles of the tests that passed, such as "import demo"
    findings: list[Finding]

    @property
    def errors(self) -> int:
        """The number of findings that are errors, and not warnings."""
        return len([finding for finding in self.findings if finding.severity == ERROR])

    @property
    def reservation(self) -> str:
        """The words that must follow "verified", such as " under qemu". There may be none."""
        rules = {finding.rule for finding in self.findings}
        return "".join(words for rule, words in _RESERVATIONS_BY_RULE.items() if rule in rules)


def verify(artifact: Artifact, allowances: Allowances | None = None) -> list[Finding]:
    """Install and test a wheel, and return the warnings. Raise if any test finds an error."""
    result = examine(artifact, allowances=allowances)
    require_verified([(artifact, result)])
    return result.findings


def examine(
    artifact: Artifact, *, tells_age: bool = False, allowances: Allowances | None = None
) -> Verification:
    """Install a wheel into a new environment, run every test, and print all that they find.

    With `tells_age`, there is also a warning if the project's sources are newer than the wheel.
    A wheel for another architecture runs under qemu, and raises DoesNotRun if it cannot.
    `allowances`, by default the project's, can overrule a change of the floating-point mode.
    """
    with open_wheel(artifact.path.absolute()) as wheel:
        contents = read_contents(wheel)
    emulator = None
    if not contents.name.runs_on(Platform.of()):
        emulator = find_emulator(contents, artifact.cell)

    console.note(f"Installing {artifact.path.name} and its requirements into a new environment")
    with TemporaryDirectory(prefix="wheelkiln-verify-") as directory:
        environment = Environment(Path(directory).resolve(), contents, artifact.cell, emulator)
        test = ImportTest(environment, contents, artifact.cell)
        test.run()

    if allowances is None:
        allowances = allowances_of([artifact.cell.project] if artifact.cell else [], ())
    findings = []
    for finding in test.findings:
        if finding.rule != FLOAT_MODE or not allowances.overrules(artifact.path, finding):
            findings.append(finding)
    if tells_age and artifact.cell:
        findings += check_age(artifact.path, artifact.cell)
    show([(artifact.path, finding) for finding in findings], console.note)
    return Verification(test.passed, findings)


def require_verified(results: Sequence[tuple[Artifact, Verification]]) -> None:
    """Raise one error that names each wheel whose tests found errors, if there is any."""
    problems = Problems()
    for artifact, result in results:
        if not result.errors:
            continue
        noun = "error" if result.errors == 1 else "errors"
        hints = []
        if artifact.cell:
            hints.append(f"After an edit, build it again: {artifact.cell.wheel_command}")
        problems.add(f"{artifact.path.name} has {result.errors} {noun}, once installed.", *hints)
    if problems.found:
        raise WheelkilnError.of(problems.found)
