"""The build backend (PEP 517 and PEP 660). Its config settings are variant, config and set."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from wheelkiln import console, startup
from wheelkiln.errors import WheelkilnError

if TYPE_CHECKING:
    from wheelkiln.pipeline.cell import Cell

startup.spare_collections()  # A front end starts a process for each hook.

ConfigSettings = Mapping[str, str | list[str]] | None

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    from wheelkiln.pipeline import requirements

    with _cell(config_settings) as cell:
        return requirements.for_wheel(cell)


def get_requires_for_build_sdist(config_settings: ConfigSettings = None) -> list[str]:
    from wheelkiln.pipeline import requirements

    with _cell(config_settings, builds=False) as cell:
        return requirements.for_sdist(cell)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: ConfigSettings = None
) -> str:
    from wheelkiln.pipeline import wheels

    with _cell(config_settings) as cell:
        return wheels.write_metadata(cell, Path(metadata_directory))


def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """The size limit is for publishing, so it does not stop someone who installs from source."""
    from wheelkiln.pipeline import wheels

    with _cell(config_settings) as cell:
        return wheels.build_wheel(cell, Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    from wheelkiln.pipeline import sdists

    with _cell(config_settings, builds=False) as cell:
        return sdists.build_sdist(cell, Path(sdist_directory)).name


def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    from wheelkiln.pipeline import editable
    from wheelkiln.platforms import refuse_windows

    with _cell(config_settings) as cell:
        refuse_windows("An editable install")
        return editable.build_editable(cell, Path(wheel_directory)).name


get_requires_for_build_editable = get_requires_for_build_wheel
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


@contextmanager
def _cell(config_settings: ConfigSettings, *, builds: bool = True) -> Iterator["Cell"]:
    """A front end would show an exception as a traceback, so errors end the process instead."""
    from wheelkiln.config import Selection
    from wheelkiln.pipeline.cell import load_cell

    console.use_utf8()
    try:
        cell = load_cell(Path.cwd(), Selection.from_config_settings(config_settings or {}))
        if builds:
            cell.refuse_compiling_on_windows()
        yield cell
    except (WheelkilnError, OSError) as error:
        sys.exit(console.report(error))
    except KeyboardInterrupt:
        sys.exit(130)
