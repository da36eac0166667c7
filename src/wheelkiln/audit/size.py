"""`size`: the verdict on each wheel's size, and on its growth since a baseline."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wheelkiln import sizes
from wheelkiln.audit import limits
from wheelkiln.audit.breakdown import Breakdown, break_down, warn_of_unreadable
from wheelkiln.audit.limits import Limit
from wheelkiln.errors import ConfigError, Location, Problem


class SizeReport(NamedTuple):
    breakdown: Breakdown
    limit: Limit
    problems: list[Problem]
    baseline: Breakdown | None


def size_reports(
    wheels: Iterable[tuple[Path, Limit]], baseline: Path | None, max_growth: str | None
) -> list[SizeReport]:
    old = break_down(baseline) if baseline else None
    allowed, reports = _allowed_growth(max_growth, old), []
    for path, limit in wheels:
        warn_of_unreadable(new := break_down(path))
        problems = [] if limit.passes(new.size) else [*limits.refusal(path, limit, new).problems]
        if old and allowed is not None and (grown := new.size - old.size) > allowed:
            message = f"{path.name} grew by {sizes.exact(grown)}, over {sizes.exact(allowed)}."
            problems.append(Problem(message))
        reports.append(SizeReport(new, limit, problems, old))
    return reports


def _allowed_growth(text: str | None, baseline: Breakdown | None) -> int | None:
    if text is None:
        return None
    if not baseline:
        raise ConfigError("--max-growth needs a wheel to compare with.", "Add --baseline OLD.whl")
    if percent := re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?) ?%", text):
        return int(baseline.size * float(percent[1]) / 100)
    return sizes.parse_size(text, Location("--max-growth"))
