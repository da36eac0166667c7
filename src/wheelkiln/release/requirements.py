"""Makes the wheels of one name and version state the same requirements.

What a wheel needs depends on the libraries that its build found, perhaps in a CI job on another
architecture. So the one list can be written only when all wheels of the release are together.
"""

from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from wheelkiln.config import settings
from wheelkiln.errors import WheelkilnError
from wheelkiln.files import sha256_of
from wheelkiln.index import attestations
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.rewrite.requirements import find_common_lists, replace_requirements


def unify_requirements(wheels: Sequence[Artifact]) -> None:
    """Rewrite the wheels of each version whose requirements differ, so that markers say how.

    Wheels that no marker tells apart stay as they are, for the checks to refuse.
    """
    by_path = {wheel.path: wheel for wheel in wheels}
    for siblings, common in find_common_lists(by_path):
        for path in siblings:
            _refuse_attested(path)
        for path in siblings:
            _rewrite(by_path[path], common)


def _refuse_attested(path: Path) -> None:
    """Raise an error if a wheel is signed, since its signature would not fit the new bytes."""
    if attestations.beside(path):
        raise WheelkilnError(
            f"{path.name} is attested already, but its requirements must change to be those of the"
            " other wheels of its version.",
            "Remove the attestations, run `release --from`, and attest the files that it writes.",
        )


def _rewrite(wheel: Artifact, requirements: Sequence[Requirement]) -> None:
    """Give a wheel these requirements, and keep its build record valid."""
    assert wheel.cell
    epoch = wheel.cell.settings[settings.SOURCE_DATE_EPOCH]
    record = BuildRecord.read(wheel.path)
    replace_requirements(wheel.path, requirements, epoch)
    if record:
        record._replace(sha256=sha256_of(wheel.path)).write(wheel.path)
