"""What `fit` and `shrink` share: lists of GPUs, and how their verdicts change."""

import re
from collections.abc import Iterator

from wheelkiln import console
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.fit import Change, worst_verdict
from wheelkiln.errors import ConfigError, listing
from wheelkiln.gpu import coverage, vendors
from wheelkiln.gpu.nvidia import capabilities, models


def words_of(lists: list[str], option: str) -> list[str]:
    """A list may come with the brackets and quotes that it has in YAML, as `fit` prints it."""
    words = capabilities.split(re.sub(r"""[]['"]""", " ", " ".join(lists)))
    if lists and not words:
        raise ConfigError(f"{option} names no GPU.", f"For example: {option} 8.0,9.0")
    return words


def change_entries(changes: dict[int, list[Change]]) -> dict[str, object]:
    known = {vendors.key(gpu): each for gpu, each in changes.items() if gpu != models.FUTURE}
    units: dict[str, dict[str, list[int]]] = {}
    for gpu, each in known.items():
        for member, _, after, _ in each:
            units.setdefault(member, {})[gpu] = [after.running, after.units]
    return {
        "changes": {gpu: worst_verdict(each) for gpu, each in known.items()},
        "units": units,
        "loses_later_gpus": models.FUTURE in changes,
    }


def change_lines(before: Breakdown, changes: dict[int, list[Change]]) -> Iterator[str]:
    """GPUs that fare alike share a line."""
    alike: dict[tuple[str, tuple[Change, ...], tuple[str, ...]], list[int]] = {}
    for gpu, each in changes.items():
        partly = tuple(change for change in each if change.after.verdict == coverage.PARTIAL)
        alike.setdefault((worst_verdict(each), partly, _only_in(before, gpu, each)), []).append(gpu)
    for key in sorted(alike, key=lambda key: coverage.VERDICTS.index(key[0])):
        verdict, partly, only_in = key
        yield f"Becomes {verdict}: {vendors.named(alike[key])}"
        for member, old, new, _ in partly:
            yield f"  {console.printable(member)}: {new.figures} (now {old.running:,})"
        if only_in:
            yield f"  only in {console.printable(listing(only_in))}"
    if not alike:
        yield "No GPU's verdict changes."


def _only_in(wheel: Breakdown, gpu: int, changes: list[Change]) -> tuple[str, ...]:
    """The libraries that stop running on it, if others go on."""
    lost = tuple(change.member for change in changes if change.after.verdict == coverage.NONE)
    others = (library for name, library in wheel.libraries.items() if name not in lost)
    goes_on = any(library.is_for(gpu) and library.outcome(gpu).running for library in others)
    return lost if goes_on else ()
