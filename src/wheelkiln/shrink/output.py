"""Gives a shrunk wheel its name, in place of nothing but an earlier result of `shrink`."""

import json
from pathlib import Path

from wheelkiln import files
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.errors import WheelkilnError
from wheelkiln.shrink.equivalence import find_differences
from wheelkiln.wheel.authorship import is_recorded
from wheelkiln.wheel.record import unhashed_members


def require_replaceable(target: Path, original: Breakdown, dist_info: str) -> None:
    """Raise ConfigError if there is a file at `target` that is no result of `shrink`."""
    if files.is_vacant(target):
        return
    if target.is_file():
        if is_recorded(target, _record_path(target)):
            return
        if _is_shrunk_from(original, target, dist_info):
            return
    raise files.not_ours_error(target)


def record(target: Path) -> None:
    """Store the digest of a result beside it, so that a newer build's can replace it."""
    stored = {"format": 1, "sha256": files.sha256_of(target)}
    files.write_if_changed(_record_path(target), json.dumps(stored) + "\n")


def _record_path(target: Path) -> Path:
    """Return where the digest of a result is kept."""
    return target.with_name(f".{target.name}.shrunk")


def _is_shrunk_from(original: Breakdown, other: Path, dist_info: str) -> bool:
    """Return whether a file holds nothing that the original wheel does not."""
    any_code = frozenset(original.codes)
    try:
        return not find_differences(original.path, other, any_code, unhashed_members(dist_info))
    except WheelkilnError:  # It is no wheel, or a damaged one.
        return False
