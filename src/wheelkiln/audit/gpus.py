"""`gpus`: whether a wheel runs on the GPUs that are required of it."""

from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.console import printable
from wheelkiln.errors import Location, Problem
from wheelkiln.gpu import coverage, vendors


class GpuReport(NamedTuple):
    breakdown: Breakdown
    problems: list[Problem]


def gpu_report(
    path: Path, required: Set[int], *, must_be_native: bool, driver: int | None = None
) -> GpuReport:
    wheel, wanted = break_down(path), [(gpu, must_be_native) for gpu in required]
    return GpuReport(wheel, list(_shortfalls(wheel, wanted, driver)))


def _shortfalls(
    wheel: Breakdown, wanted: list[tuple[int, bool]], driver: int | None
) -> Iterator[Problem]:
    location = Location(str(wheel.path))
    for name, fault in wheel.unreadable.items():
        yield Problem(f"{printable(f'{name} {fault}')}. Where it runs is unknown.", location)
    absent = {vendors.vendor_of(gpu) for gpu, _ in wanted}
    absent -= {library.vendor for library in wheel.libraries.values()}
    if absent and not wheel.unreadable:
        whose = f" for {absent.pop().name}" if wheel.libraries else ""
        yield Problem(f"has no GPU code{whose}, and --require asks for some.", location)
    under = f" with driver {driver}" if driver else ""
    for name, gpu, outcome in coverage.shortfalls(wheel.libraries, wanted, driver):
        said = f"{printable(name)} is {outcome.verdict} on {vendors.named([gpu])}{under}"
        yield Problem(f"{said}: {outcome.figures}.", location)
