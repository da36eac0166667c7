"""The gate: the checks that every file passes before it leaves, whichever command sends it.

They are all the rules of `check`, and some more that a build on its way to being finished need
not meet: the file is this project's, it holds only what git tracks, a wheel has the GPU code that
its name promises, and others can build an sdist.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.audit.allowances import Allowances
from wheelkiln.audit.check import Findings, require_no_errors, show
from wheelkiln.audit.limits import Limit
from wheelkiln.audit.rules.findings import ERROR, Finding
from wheelkiln.config import Project
from wheelkiln.errors import Located
from wheelkiln.pipeline.artifacts import Artifact, cell_of
from wheelkiln.pipeline.check import allowances_of, gather_findings, inspect
from wheelkiln.release import attachments, gpulabels, ownership, sdists
from wheelkiln.release.provenance import Provenance
from wheelkiln.wheel.parts import without_parts

_WAY_OUT = (
    "Nothing was published. If a finding is meant, name its file or its rule with --allow,"
    " or in wheelkiln.yaml: release: {allow: [...]}"
)


class Gate(NamedTuple):
    """The gate of one project. Outside a project, only the rules for anybody's files apply."""

    project: Project
    allowances: Allowances
    nightly: str = ""  # the version that the files have in place of the project's own

    @classmethod
    def of(cls, project: Project, allowed: Iterable[Located] = ()) -> "Gate":
        """Return a project's gate. `allowed` are the items of --allow."""
        if project.file and project.exists:
            project.require_name()
        return cls(project, allowances_of([project], allowed))

    def identify(self, paths: Iterable[Path], limit: Limit | None = None) -> list[Artifact]:
        """Return each wheel or sdist with the cell that made it, if the project has such a cell.

        A split wheel stands for its parts too.
        """
        artifacts = []
        for path in without_parts(list(paths)):
            cell = cell_of(self.project, path) if self.project.name else None
            artifacts.append(Artifact(path, cell, limit))
        return artifacts

    def examine(self, artifacts: Sequence[Artifact], *, for_pypi: bool) -> Findings:
        """Return all findings about these files that the user has not overruled."""
        inspections = [inspect(artifact, for_pypi=for_pypi) for artifact in artifacts]
        findings: Findings = []
        for path, finding in gather_findings(inspections, for_pypi=for_pypi):
            severity = ERROR if finding.stops_publishing else finding.severity
            findings.append((path, finding._replace(severity=severity)))
        findings += ownership.check_names(self.project, artifacts, self.nightly)

        provenance = Provenance.of(self.project)
        for inspection in inspections:
            artifact = inspection.artifact
            if not artifact.cell or not inspection.contents:
                continue
            found: list[Finding] = []
            if provenance:
                found += provenance.check(artifact, inspection.contents)
            if artifact.is_wheel:
                for build in artifact.cell.builds:
                    # The names that promise GPU code are the wheel's, and not a member's.
                    build = build._replace(selection=artifact.cell.selection)
                    found += gpulabels.check_gpu_label(build, inspection.contents)
                    found += gpulabels.check_tensorrt(build, inspection.contents)
            else:
                found += sdists.check_headers(artifact.cell.project, inspection.contents)
            findings += [(artifact.path, finding) for finding in dict.fromkeys(found)]
        return self.allowances.remove_overruled(findings)

    def require_passing(
        self, artifacts: Sequence[Artifact], *, for_pypi: bool, other_files: Sequence[Path] = ()
    ) -> None:
        """Show the findings about these files, and raise WheelkilnError if any is an error.

        `other_files` go along without being wheels or sdists, as a paper does to Zenodo.
        """
        findings = self.examine(artifacts, for_pypi=for_pypi)
        for path in other_files:
            found = [(path, finding) for finding in attachments.check_for_secrets(path)]
            findings += self.allowances.remove_overruled(found)
        report(findings)


def report(findings: Findings) -> None:
    """Show the gate's findings, and raise WheelkilnError with the way out if any is an error.

    They are shown as notes, since the command's result is something else.
    """
    show(findings, console.note)
    require_no_errors(findings, _WAY_OUT)
