"""What `fit` and `shrink` share: lists of GPUs, and how their verdicts change."""

import re
from collections.abc import Iterator

from wheelkiln import console
from wheelkiln.audit.fit import Change, worst_verdict
from wheelkiln.errors import ConfigError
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


def change_lines(changes: dict[int, list[Change]]) -> Iterator[str]:
    """GPUs that fare alike share a line."""
    alike: dict[tuple[str, tuple[Change, ...]], list[int]] = {}
    for gpu, each in changes.items():
        partly = tuple(change for change in each if change.after.verdict == coverage.PARTIAL)
        alike.setdefault((worst_verdict(each), partly), []).append(gpu)
    for verdict, partly in sorted(alike, key=lambda key: coverage.VERDICTS.index(key[0])):
        yield f"Becomes {verdict}: {vendors.named(alike[verdict, partly])}"
        for member, before, after, _ in partly:
            yield f"  {console.printable(member)}: {after.figures} (now {before.running:,})"
    if not alike:
        yield "No GPU's verdict changes."
