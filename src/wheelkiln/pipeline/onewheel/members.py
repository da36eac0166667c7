"""Finds the member of a matrix that made one of a finished wheel's builds."""

from pathlib import Path

from wheelkiln.config import settings
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.toolchain.hosts.compilers import parse_version
from wheelkiln.wheel.builds import TENSORFLOW, TORCH, Build

VERSION_SETTINGS = {TORCH: settings.TORCH_VERSION, TENSORFLOW: settings.TENSORFLOW_VERSION}


def find_maker(cell: Cell, wheel: Path, build: Build | None) -> tuple[Cell, BuildRecord | None]:
    """Return the cell that made a build, and the wheel's record as it would be for that alone.

    That is `cell` itself if it has no members, or none that would still make this build.
    """
    record = BuildRecord.read(wheel)
    member = next((each for each in cell.members.values() if build and _makes(each, build)), None)
    if not member:
        return cell, record
    for entry in record.builds if record else ():
        # The name of a selection is its variant's, and then + and each config.
        if record and f"{entry['selection']}+".startswith(f"{member.selection.variant}+"):
            return member, record._replace(
                settings={**record.settings, **entry["settings"]},
                toolchain={**record.toolchain, **entry["toolchain"]},
                build_requires=entry["build_requires"],
            )
    return member, record


def _makes(member: Cell, build: Build) -> bool:
    """Return whether a member's settings allow the releases and the CUDA of a build."""
    for release in build.releases:
        series = parse_version(member.settings[VERSION_SETTINGS[release.framework]])[:2]
        if release.series[: len(series)] != series:
            return False
    switch = member.settings[settings.CUDA_ENABLE]
    if not build.cuda:
        return switch != "on"
    cuda_major = member.settings[settings.CUDA_VERSION].partition(".")[0]
    return switch != "off" and cuda_major in ("", build.cuda)
