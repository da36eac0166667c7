"""Judges each wheel's size, and its growth since a baseline, for the command `size`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wheelkiln import sizes
from wheelkiln.audit.breakdown import Breakdown, break_down, warn_of_unreadable
from wheelkiln.audit.limits import Limit, too_large_error
from wheelkiln.errors import ConfigError, Location, Problem

_PERCENTAGE = re.compile(r"(?P<number>[0-9]{1,9}(\.[0-9]+)?) ?%")


class SizeReport(NamedTuple):
    """What a wheel's bytes are, and whether it has too many."""

    breakdown: Breakdown
    limit: Limit
    problems: list[Problem]
    baseline: Breakdown | None  # of the older wheel that it is compared with


def judge_sizes(
    wheels: Iterable[tuple[Path, Limit]], baseline_path: Path | None, max_growth: str | None
) -> list[SizeReport]:
    """Return a report on each wheel, with a problem if it is over its limit or grew too much.

    `max_growth` is the text of --max-growth, such as 2M or 5%.
    """
    baseline = break_down(baseline_path) if baseline_path else None
    allowed_growth = _parse_max_growth(max_growth, baseline)
    reports = []
    for path, limit in wheels:
        breakdown = break_down(path)
        warn_of_unreadable(breakdown)
        problems: list[Problem] = []
        if not limit.passes(breakdown.largest_file):
            problems += too_large_error(breakdown, limit, is_own_build=False).problems
        if baseline and allowed_growth is not None:
            growth = breakdown.size - baseline.size
            if growth > allowed_growth:
                figures = f"{sizes.exact(growth)}, over {sizes.exact(allowed_growth)}"
                problems.append(Problem(f"{path.name} grew by {figures}."))
        reports.append(SizeReport(breakdown, limit, problems, baseline))
    return reports


def _parse_max_growth(text: str | None, baseline: Breakdown | None) -> int | None:
    """Return the bytes that a text such as 2M or 5% lets a wheel grow by, or None without one."""
    if text is None:
        return None
    if not baseline:
        raise ConfigError("--max-growth needs a wheel to compare with.", "Add --baseline OLD.whl")
    percentage = _PERCENTAGE.fullmatch(text)
    if percentage:
        return int(baseline.size * float(percentage["number"]) / 100)
    return sizes.parse_size(text, Location("--max-growth"))
