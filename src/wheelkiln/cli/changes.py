"""What `fit` and `shrink` share: reading lists of GPUs, and showing how their verdicts change."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.audit.breakdown import Breakdown, describe_embedded
from wheelkiln.audit.fit import Change, Changes, worst_verdict
from wheelkiln.errors import ConfigError, listing
from wheelkiln.gpu import coverage, vendors
from wheelkiln.gpu.model import Gpu
from wheelkiln.gpu.nvidia import capabilities

_BRACKETS_AND_QUOTES = re.compile(r"""[]['"]""")


class _Effect(NamedTuple):
    """What dropping code does to one GPU. GPUs with the same effect share a line."""

    verdict: str  # the worst that a changed library has afterwards
    needed_driver: int  # the driver that the verdict rests on afterwards, or 0
    partial: tuple[Change, ...]  # the libraries of which only a part still runs
    only_in: tuple[str, ...]  # the libraries that stop running, if others go on


def words_of(lists: list[str], option: str) -> list[str]:
    """Split the values of a repeatable option, such as --drop, into the GPUs that they name.

    A list may come with the brackets and quotes that it has in YAML, as `fit` prints it. Raise
    ConfigError if the option was given and names nothing.
    """
    text = _BRACKETS_AND_QUOTES.sub(" ", " ".join(lists))
    words = capabilities.split(text)
    if lists and not words:
        raise ConfigError(f"{option} names no GPU.", f"For example: {option} 8.0,9.0")
    return words


def change_entries(changes: Changes) -> dict[str, object]:
    """Return the keys of --json that describe `changes`, which has the changed libraries by GPU.

    "changes" has each GPU's new verdict, and "needs_driver" any driver that this rests on. "units"
    has, by library and GPU, how many of the library's translation units still run, and how many
    there are.
    """
    verdicts = {}
    needed_drivers = {}
    units: dict[str, dict[str, list[int]]] = {}
    for gpu, gpu_changes in changes.items():
        if vendors.is_future(gpu):
            continue
        gpu_name = vendors.key(gpu)
        verdicts[gpu_name] = worst_verdict(gpu_changes)
        if _needed_driver(gpu_changes):
            needed_drivers[gpu_name] = _needed_driver(gpu_changes)
        for change in gpu_changes:
            units_by_gpu = units.setdefault(change.member, {})
            units_by_gpu[gpu_name] = [change.after.running, change.after.units]
    loses_later_gpus = any(vendors.is_future(gpu) for gpu in changes)
    return {
        "changes": verdicts,
        "needs_driver": needed_drivers,
        "units": units,
        "loses_later_gpus": loses_later_gpus,
    }


def change_lines(before: Breakdown, changes: Changes) -> Iterator[str]:
    """Yield the lines that tell which GPUs get which new verdict, the mildest first.

    `before` is the wheel with all its code, and `changes` has the changed libraries by GPU.
    """
    if not changes:
        yield "No GPU's verdict changes."
        return
    registered = before.registered
    gpus_by_effect: dict[_Effect, list[Gpu]] = {}
    for gpu, gpu_changes in changes.items():
        partial = [change for change in gpu_changes if change.after.verdict == coverage.PARTIAL]
        only_in = _libraries_lost_alone(registered, gpu, gpu_changes)
        effect = _Effect(
            worst_verdict(gpu_changes), _needed_driver(gpu_changes), tuple(partial), tuple(only_in)
        )
        gpus_by_effect.setdefault(effect, []).append(gpu)

    effects = sorted(gpus_by_effect, key=lambda effect: coverage.VERDICTS.index(effect.verdict))
    for effect in effects:
        heading = f"Becomes {effect.verdict}"
        if effect.needed_driver:
            heading = f"Needs driver {effect.needed_driver} to be {effect.verdict}"
        yield f"{heading}: {vendors.named(gpus_by_effect[effect])}"
        for change in effect.partial:
            library = console.printable(change.member)
            yield f"  {library}: {change.after.figures} (now {change.before.running:,})"
        if effect.only_in:
            yield f"  only in {console.printable(listing(effect.only_in))}"


def embedded_lines(breakdown: Breakdown) -> Iterator[str]:
    """Yield the lines that name a wheel's embedded containers, which no list of GPUs affects."""
    if breakdown.embedded:
        yield from describe_embedded(breakdown)
        yield "Embedded containers stay as they are, and changes of verdict leave them out."


def _needed_driver(changes: list[Change]) -> int:
    """Return the driver that a GPU's new verdicts rest on, or 0 if they hold under any."""
    return max(change.after.needed_driver or 0 for change in changes)


def _libraries_lost_alone(wheel: Breakdown, gpu: Gpu, changes: list[Change]) -> list[str]:
    """Return the libraries that stop running on a GPU, if others of the wheel go on running there.

    If no other library does, the whole wheel is lost on that GPU, and the list is empty.
    """
    lost = [change.member for change in changes if change.after.verdict == coverage.NONE]
    for name, library in wheel.libraries.items():
        if name not in lost and library.is_for(gpu) and library.outcome(gpu).running:
            return lost
    return []
