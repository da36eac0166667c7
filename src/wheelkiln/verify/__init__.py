"""Installs a wheel into a new environment, away from the source tree, and tests it there."""

from pathlib import Path
from tempfile import TemporaryDirectory

from wheelkiln import console
from wheelkiln.audit.check import show
from wheelkiln.errors import Problems, WheelkilnError
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.platforms import Platform
from wheelkiln.verify.age import age_findings
from wheelkiln.verify.contents import Contents
from wheelkiln.verify.emulation import emulator_for
from wheelkiln.verify.environment import Environment
from wheelkiln.verify.examination import Examination


def verify(artifact: Artifact) -> list[str]:
    """Gives what was tested, or raises."""
    examined = examine(artifact)
    require_verified([(artifact, examined)])
    return examined.passed


def examine(artifact: Artifact, *, tells_age: bool = False) -> Examination:
    """Runs every test, and shows all that they find."""
    contents = Contents.of(artifact.path.absolute())
    is_native = contents.name.runs_on(Platform.of())
    emulator = None if is_native else emulator_for(contents, artifact.cell)
    console.note(f"Installing {artifact.path.name} and its requirements into a new environment")
    with TemporaryDirectory(prefix="wheelkiln-verify-") as directory:
        environment = Environment(Path(directory).resolve(), contents, artifact.cell, emulator)
        examined = Examination(environment, contents, artifact.cell)
        examined.run()
    if tells_age and artifact.cell:
        examined.findings += age_findings(artifact.path, artifact.cell)
    show([(artifact.path, finding) for finding in examined.findings], console.note)
    return examined


def require_verified(results: list[tuple[Artifact, Examination]]) -> None:
    problems = Problems()
    for (path, cell, _), examined in results:
        if errors := examined.errors:
            problems.add(
                f"{path.name} has {errors} error{'s' * (errors > 1)}, once installed.",
                f"After an edit, build it again: {cell.wheel_command}" if cell else "",
            )
    if problems.found:
        raise WheelkilnError.of(problems.found)
