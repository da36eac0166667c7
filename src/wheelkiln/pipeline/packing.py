"""Rewrites and writes the wheel of any backend."""

from collections.abc import Iterable
from pathlib import Path

from wheelkiln.config import settings
from wheelkiln.pipeline import dependencies
from wheelkiln.pipeline.cell import Cell
from wheelkiln.rewrite import Rewrite
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_wheel


def pack(
    cell: Cell,
    wheel: Wheel,
    rewrites: Iterable[Rewrite],
    directory: Path,
    reuse: Path | None = None,
    linked_requirements: tuple[str, ...] = (),
) -> Path:
    dependencies.warn_if_static(cell, linked_requirements)
    for rewrite in rewrites:
        wheel = rewrite(wheel)
    epoch, steps = cell.settings[settings.SOURCE_DATE_EPOCH], cell.settings[settings.SHRINK]
    level = "best" if "deflate" in steps else cell.settings[settings.COMPRESSION]
    if "strip" not in steps:
        return write_wheel(wheel, directory, epoch=epoch, compression=level, reuse=reuse)
    from tempfile import TemporaryDirectory

    from wheelkiln.rewrite.strip import Strip

    with TemporaryDirectory() as work:
        stripped = Strip(Path(work))(wheel)
        return write_wheel(stripped, directory, epoch=epoch, compression=level, reuse=reuse)
