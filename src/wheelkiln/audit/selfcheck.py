"""What `shrink` checks of its input, and of its result before that gets a name."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wheelkiln import console
from wheelkiln.audit.breakdown import Breakdown, break_down, warn_of_unreadable
from wheelkiln.audit.equivalence import differences
from wheelkiln.audit.rules.container import record_findings, zip_findings
from wheelkiln.audit.rules.findings import Finding
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.gpu.pruning import Pruning
from wheelkiln.wheel.archive import Archive, open_archive


def examined(archive: Archive, info: str) -> Breakdown:
    """A new RECORD must not vouch for damaged bytes."""
    with ThreadPoolExecutor(1) as pool:
        wheel = pool.submit(break_down, archive.path)
        findings = [*zip_findings(archive), *_record_faults(archive.path, info)]
    for rule, message, _ in findings:
        if rule in ("crc", "zip-duplicate"):
            hint = "Download or build it again."
            raise ConfigError(message, hint, at=Location(str(archive.path)))
        if rule == "record":
            console.warn(f"{archive.path}: {message} A new RECORD states what is there.")
    warn_of_unreadable(wheel.result())
    return wheel.result()


def checked(
    old: Path, new: Path, info: str, pruning: Pruning | None, unlisted: set[str]
) -> Breakdown:
    dropped = pruning.dropped if pruning else frozenset()
    with ThreadPoolExecutor(2) as pool:
        changed = pool.submit(differences, old, new, dropped, unlisted)
        after = pool.submit(break_down, new)
        faults = [finding.message for finding in _record_faults(new, info)]
    if faults := faults + changed.result():
        raise WheelkilnError(
            "The shrunk wheel failed its own check, so it was not written.",
            *faults,
            "This is a fault of wheelkiln. Please report it, with the wheel.",
        )
    with open_archive(new) as archive:
        for finding in zip_findings(archive):
            console.warn(f"{old.name}, once shrunk: {finding.message}")
    return after.result()


def _record_faults(path: Path, info: str) -> list[Finding]:
    with open_archive(path) as archive:
        name = f"{info}/RECORD"
        return list(record_findings(archive, name, archive.read(archive.zip.getinfo(name))))
