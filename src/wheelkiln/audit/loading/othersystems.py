"""Loads a wheel's binaries for Windows and for macOS in the models of those systems' loaders."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.loading import systems
from wheelkiln.audit.loading.macos import MacosLoader
from wheelkiln.audit.loading.otherloaders import Doubt, Loader, Verdicts
from wheelkiln.audit.loading.packages import OtherPackages, Package
from wheelkiln.audit.loading.windows import WindowsLoader
from wheelkiln.binary.model import MACOS, WINDOWS

_LOADERS: dict[str, type[Loader]] = {WINDOWS: WindowsLoader, MACOS: MacosLoader}
_MOST_NAMES_SHOWN = 5


def resolve_other_systems(
    wheel: Package, breakdown: Breakdown, provided_libs: Sequence[str], others: OtherPackages
) -> Verdicts:
    """Load each binary for Windows or macOS in the breakdown, with `others` installed beside it."""
    verdicts = Verdicts()
    for system, loader in _LOADERS.items():
        binaries = systems.with_binaries_for(breakdown, system).binaries
        if not binaries:
            continue
        systems.prepare_packages(system, wheel, breakdown, others)
        for cpu in systems.list_judged_architectures(wheel.tags, system, binaries):
            loader(wheel, cpu, provided_libs, others).load_all(verdicts)
    return verdicts


def describe_doubts(doubts: Iterable[Doubt]) -> list[tuple[str, str]]:
    """Return the kind and a phrase for each group of doubts that have one reason.

    A phrase is such as "whether a.pyd gets b.dll: code may add the directory of lib/b.dll".
    """
    groups = defaultdict(list)
    for doubt in doubts:
        groups[doubt.kind, doubt.reason].append(doubt)
    phrases = []
    for (kind, reason), group in groups.items():
        members = sorted({doubt.member for doubt in group})
        names = sorted({doubt.name for doubt in group})
        verb = "gets" if len(members) == 1 else "get"
        subject = _shorten(members, 1)
        phrases.append(
            (kind, f"whether {subject} {verb} {_shorten(names, _MOST_NAMES_SHOWN)}: {reason}")
        )
    return phrases


def _shorten(names: Sequence[str], most: int) -> str:
    """Return the first names, with the number of the others."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
