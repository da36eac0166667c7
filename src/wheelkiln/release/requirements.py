"""Makes the wheels of one name and version state the same requirements.

What a wheel needs depends on the libraries that its build found, perhaps in a CI job on another
architecture. So the one list can be written only when all wheels of the release are together.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln import console
from wheelkiln.config import settings
from wheelkiln.errors import WheelkilnError
from wheelkiln.files import sha256_of
from wheelkiln.index import attestations
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.wheel.markers import Needs, common_requirements
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.wheelfile import open_wheel
from wheelkiln.wheel.writer import write_wheel


def unify_requirements(wheels: Sequence[Artifact]) -> None:
    """Rewrite the wheels of each version whose requirements differ, so that markers say how.

    Wheels that no marker tells apart stay as they are, for the checks to refuse.
    """
    by_release = defaultdict(list)
    for wheel in sorted(wheels, key=lambda wheel: wheel.path.name):
        name = WheelName.parse(wheel.path.name)
        by_release[canonicalize_name(name.project), name.version].append(wheel)

    for siblings in by_release.values():
        needs = [_read_needs(wheel.path) for wheel in siblings]
        if len({frozenset(each.requirements) for each in needs}) == 1:
            continue
        common = common_requirements(needs)
        if common is None:
            continue
        for wheel in siblings:
            _refuse_attested(wheel.path)
        for wheel in siblings:
            _rewrite(wheel, common)
        for requirement in common:
            if any(requirement not in each.requirements for each in needs):
                console.note(f"Every wheel of this version now requires {requirement}")


def _read_needs(path: Path) -> Needs:
    with open_wheel(path) as wheel:
        return Needs(wheel.tags, wheel.requirements)


def _refuse_attested(path: Path) -> None:
    """Raise an error if a wheel is signed, since its signature would not fit the new bytes."""
    if attestations.beside(path):
        raise WheelkilnError(
            f"{path.name} is attested already, but its requirements must change to be those of the"
            " other wheels of its version.",
            "Remove the attestations, run `release --from`, and attest the files that it writes.",
        )


def _rewrite(wheel: Artifact, requirements: Sequence[Requirement]) -> None:
    """Give a wheel these requirements, and keep its build record valid. No member is deflated."""
    assert wheel.cell
    epoch = wheel.cell.settings[settings.SOURCE_DATE_EPOCH]
    record = BuildRecord.read(wheel.path)
    with open_wheel(wheel.path) as opened:
        changed = Wheel.read(opened).with_requirements(requirements)
        written = write_wheel(changed, wheel.path.parent, epoch=epoch, copy_compressed=True)
    written.replace(wheel.path)  # Another tool may have spelled the name in another way.
    if record:
        record._replace(sha256=sha256_of(wheel.path)).write(wheel.path)
