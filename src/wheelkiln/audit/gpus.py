"""Judges whether a wheel runs on the GPUs that are required of it, for the command `gpus`."""

from collections.abc import Collection, Set
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.console import printable
from wheelkiln.errors import Location, Problem
from wheelkiln.gpu import coverage, vendors
from wheelkiln.gpu.coverage import Library, Shortfall
from wheelkiln.gpu.model import Gpu
from wheelkiln.gpu.vendors import Demand


class GpuReport(NamedTuple):
    """A wheel's GPU code, and the ways in which it falls short of what is required."""

    breakdown: Breakdown
    problems: list[Problem]


def judge_gpus(path: Path, demands: Set[Demand], driver: int | None = None) -> GpuReport:
    """Read a wheel, and report each library that is unreadable or not known to meet a demand.

    `driver` is the branch to judge under, such as 550, or None for the newest.
    """
    breakdown = break_down(path)
    messages = []
    for name, fault in breakdown.unreadable.items():
        messages.append(printable(f"{name} {fault}") + ". Where it runs is unknown.")
    if not breakdown.unreadable:  # What could not be read may be the code that seems missing.
        messages += _describe_missing_code(breakdown, {demand.gpu for demand in demands})
    for shortfall in coverage.shortfalls(breakdown.libraries, demands, driver):
        messages.append(_describe_shortfall(shortfall, driver))
    location = Location(str(breakdown.path))
    return GpuReport(breakdown, [Problem(message, location) for message in messages])


def _describe_missing_code(breakdown: Breakdown, required: Set[Gpu]) -> list[str]:
    """Return a message for each vendor of a `required` GPU that the wheel or a build lacks.

    A build for the CPU alone needs none.
    """
    messages = _describe_missing_vendors(breakdown.libraries.values(), required)
    if messages:
        return messages
    for share in breakdown.build_shares:
        if share.build.cuda or share.gpu_code:
            for message in _describe_missing_vendors(share.libraries.values(), required):
                messages.append(f"its build for {printable(share.build.label)} {message}")
    return messages


def _describe_missing_vendors(libraries: Collection[Library], required: Set[Gpu]) -> list[str]:
    """Return a message for each vendor of a `required` GPU that none of the libraries is for."""
    if required and not libraries:
        return ["has no GPU code, and --require asks for some."]
    required_vendors = {vendors.BY_ID[gpu.vendor] for gpu in required}
    missing_vendors = required_vendors - {library.vendor for library in libraries}
    names = sorted(vendor.name for vendor in missing_vendors)
    return [f"has no GPU code for {name}, and --require asks for some." for name in names]


def _describe_shortfall(shortfall: Shortfall, driver: int | None) -> str:
    """Return a sentence such as "a.so is partial on 8.6 (A10): 7 of 13 translation units run."."""
    demand = shortfall.demand
    place = vendors.named([demand.gpu])
    if demand.features:
        place += f" in the mode {':'.join(demand.features)}"
    if driver:
        place += f" with driver {driver}"
    verdict = shortfall.outcome.verdict
    return printable(f"{shortfall.library} is {verdict} on {place}: {shortfall.explanation}.")
