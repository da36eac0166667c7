"""Where each file of a release goes: to the repository, to the static index, or to both."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.audit.check import Findings, require_no_errors, show
from wheelkiln.audit.rules.findings import ERROR, ONLY_FOR_PYPI
from wheelkiln.config import settings
from wheelkiln.config.sections import StaticIndex
from wheelkiln.errors import Problem, WheelkilnError
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.check import check
from wheelkiln.pipeline.matrix import may_have_extensions

REPOSITORY, STATIC_INDEX = "repository", "static_index"
Routes = dict[Path, list[str]]
_TO_STATIC = "Or send it to an index of your own: release.static_index in wheelkiln.yaml."


class Router(NamedTuple):
    has_repository: bool
    is_for_pypi: bool
    static: StaticIndex | None

    def cells_for_repository(self, cells: Sequence[Cell], *, builds: bool) -> list[Cell]:
        """As far as their settings tell. Stops for a cell whose wheel would have nowhere to go."""
        refusals = [list(_foreseen(cell, builds)) if self.is_for_pypi else [] for cell in cells]
        if any(refusals) and not self.static:
            raise WheelkilnError.of(dict.fromkeys(p for problems in refusals for p in problems))
        accepted = [cell for cell, refused in zip(cells, refusals, strict=True) if not refused]
        return accepted if self.has_repository else []

    def route(self, files: Sequence[Artifact], *, quietly: bool = False) -> Routes:
        """Checks each file by the rules of where it goes. `quietly` speaks only of a failure."""
        findings = check(files, for_pypi=self.is_for_pypi)
        diverted = _pypi_refusals(findings) if self.static else []
        remaining = [found for found in findings if found not in diverted]
        if not quietly or any(finding.severity == ERROR for _, finding in remaining):
            show(remaining, console.note)
        require_no_errors(remaining)
        for path, finding in () if quietly else diverted:
            console.note(f"PyPI would refuse {path.name} [{finding.rule}]")
        refused = {path for path, _ in diverted}
        return {file.path: self._places(file, is_refused=file.path in refused) for file in files}

    def _places(self, file: Artifact, *, is_refused: bool) -> list[str]:
        if not self.static:
            return [REPOSITORY]
        if is_refused or not self.has_repository or _is_over_stated_limit(file, self.static):
            return [STATIC_INDEX]
        return (
            [REPOSITORY, STATIC_INDEX] if self.static.all_wheels and file.is_wheel else [REPOSITORY]
        )


def bound_for(place: str, routes: Routes) -> list[Path]:
    return [path for path, places in routes.items() if place in places]


def _pypi_refusals(findings: Findings) -> Findings:
    """The project's quota is no fault of one file."""
    rules = ONLY_FOR_PYPI - {"project-size"}
    return [(path, f) for path, f in findings if f.rule in rules and f.severity == ERROR]


def _is_over_stated_limit(file: Artifact, static: StaticIndex) -> bool:
    limit = file.limit
    is_repositorys = limit.location and limit.lifted_at == static.location
    return bool(is_repositorys) and file.path.stat().st_size > limit.bytes


def _foreseen(cell: Cell, builds: bool) -> Iterator[Problem]:
    name = cell.selection.name
    if local := cell.identity.local_version:
        yield Problem(
            f"PyPI refuses the local version +{local.lstrip('+')} of {name}. [local-version]",
            cell.settings.location(settings.LOCAL_VERSION),
            ("Tell variants apart with name_suffix instead.", _TO_STATIC),
        )
    # Another backend, or another job, may give the wheel a manylinux tag by itself.
    is_own = builds and backend_of(cell.project).is_own
    if is_own and may_have_extensions(cell) and not cell.settings[settings.MANYLINUX]:
        yield Problem(
            f"PyPI refuses the platform tag {cell.platform.tag()} of {name}. [platform-tag]",
            cell.settings.location(settings.MANYLINUX),
            ("Build with the setting manylinux: 2_28.", _TO_STATIC),
        )
