"""Stores the GPU code that a wheel's builds have in common once, and says how much that was."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.gpu.nvidia.wrappers import Immovable
from wheelkiln.rewrite.binaries import working_copy
from wheelkiln.rewrite.containers import Holder, find_movable, move_containers
from wheelkiln.wheel.builds import Build
from wheelkiln.wheel.members import Marked, Source


def share_gpu_code(
    launcher: str, builds: Sequence[Build], members: dict[str, Source], work: Path
) -> list[Build]:
    """Move the containers of one binary's builds into a data library, if any of them are equal.

    The edited binaries and the new library are written below `work`, and put into `members`.
    Return the builds, each with the data library that it needs.
    """
    copies = {}  # by member
    for build in builds:
        if launcher in build.binaries:
            member = build.binaries[launcher].member
            copies[member] = working_copy(member, members[member], work)
    holders = _find_holders(launcher, copies)
    if len(holders) < 2:
        return list(builds)
    holder_counts = Counter[str]()
    for holder in holders.values():
        holder_counts.update({container.symbol for container in holder.containers.values()})
    if max(holder_counts.values()) == 1:
        console.note(f"{launcher} has other GPU code in each build, so none of it is shared.")
        return list(builds)

    library = move_containers(list(holders.values()), work)
    library_member = posixpath.join(posixpath.dirname(launcher), library.name)
    members[library_member] = library
    members.update({member: copies[member] for member in holders})
    console.note(_describe_saving(launcher, list(holders.values())))

    shared = []
    for build in builds:
        binary = build.binaries.get(launcher)
        if not binary or binary.member not in holders:
            shared.append(build)
            continue
        binary = binary._replace(gpu_library=library_member)
        shared.append(build._replace(binaries={**build.binaries, launcher: binary}))
    return shared


def _find_holders(launcher: str, copies: dict[str, Marked]) -> dict[str, Holder]:
    """Return the builds of a binary whose containers can be moved, and say why others' cannot."""
    holders = {}
    obstacles = []
    for member, copy in copies.items():
        try:
            holder = find_movable(copy.path)
        except Immovable as obstacle:
            obstacles.append(str(obstacle))
            continue
        if holder.containers:
            holders[member] = holder
    if len(holders) + len(obstacles) > 1:
        for reason, count in Counter(obstacles).items():
            console.note(
                f"{launcher} keeps its own GPU code in {count} of {len(copies)} builds, which makes"
                f" the wheel larger: {reason}."
            )
    return holders


def _describe_saving(launcher: str, holders: Sequence[Holder]) -> str:
    """Return a sentence with the containers that the builds have, and those that are stored."""
    containers = [container for holder in holders for container in holder.containers.values()]
    distinct = {container.symbol: container.size for container in containers}
    total = sum(container.size for container in containers)
    stored = sum(distinct.values())
    return (
        f"{launcher} shares GPU code among {len(holders)} builds: {len(containers)} containers are"
        f" stored as {len(distinct)}, in {sizes.rounded(stored)} instead of {sizes.rounded(total)}."
    )
