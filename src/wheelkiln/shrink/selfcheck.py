"""What `shrink` checks of its input, and of its result before that gets a name.

Each check reads the whole wheel, so they run side by side. Every thread opens the file for itself.
"""

from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wheelkiln import console
from wheelkiln.audit.breakdown import Breakdown, break_down, warn_of_unreadable
from wheelkiln.audit.rules import container
from wheelkiln.audit.rules.findings import Finding
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.gpu.vendors import Code
from wheelkiln.shrink.equivalence import find_differences
from wheelkiln.wheel.record import unhashed_members
from wheelkiln.wheel.wheelfile import WheelFile, open_wheel


def check_input(wheel: WheelFile, dist_info: str) -> Breakdown:
    """Refuse a wheel with a damaged or doubled member, and return what its bytes are made of.

    The shrunk wheel gets a new RECORD, which would make damaged bytes look sound. A RECORD that
    is merely wrong gets a warning.
    """
    with ThreadPoolExecutor(1) as pool:
        breaking_down = pool.submit(break_down, wheel.path)
        findings = [*container.zip_findings(wheel), *_check_record(wheel, dist_info)]
    for finding in findings:
        if finding.rule in (container.CRC, container.ZIP_DUPLICATE):
            hint = "Download or build it again."
            raise ConfigError(finding.message, hint, at=Location(str(wheel.path)))
        if finding.rule == container.RECORD:
            console.warn(f"{wheel.path}: {finding.message} A new RECORD states what is there.")
    breakdown = breaking_down.result()
    warn_of_unreadable(breakdown)
    return breakdown


def check_result(original: Path, shrunk: Path, dist_info: str, dropped: Set[Code]) -> Breakdown:
    """Check a shrunk wheel against its original, and return what its bytes are made of.

    Raise an error if its RECORD is wrong, or if it lost more than what stripping removes and the
    `dropped` GPU code.
    """
    ignored = unhashed_members(dist_info)
    with open_wheel(shrunk) as wheel:
        with ThreadPoolExecutor(2) as pool:
            comparing = pool.submit(find_differences, original, shrunk, dropped, ignored)
            breaking_down = pool.submit(break_down, shrunk)
            faults = [finding.message for finding in _check_record(wheel, dist_info)]
        faults += comparing.result()
        if faults:
            raise WheelkilnError(
                "The shrunk wheel failed its own check, so it was not written.",
                *faults,
                "This is a fault of wheelkiln. Please report it, with the wheel.",
            )
        for finding in container.zip_findings(wheel):
            console.warn(f"{original.name}, once shrunk: {finding.message}")
    return breaking_down.result()


def _check_record(wheel: WheelFile, dist_info: str) -> list[Finding]:
    """Return a finding for each member that is damaged, or that differs from what RECORD says."""
    record = wheel.read_member(f"{dist_info}/RECORD")
    return list(container.record_findings(wheel, dist_info, record))
