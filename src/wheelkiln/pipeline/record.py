"""How a wheel was built, kept beside it for the release's manifest."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from wheelkiln.config import settings
from wheelkiln.config.explanation import explanation
from wheelkiln.files import sha256_of, write_if_changed
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.choice import Toolchain

FORMAT = 1
_TOOLCHAIN = "toolchain.json"


class BuildRecord(NamedTuple):
    selection: str
    commit: str
    sha256: str
    settings: dict[str, Any]
    toolchain: dict[str, str]
    verified: bool = False

    @classmethod
    def of(cls, cell: Cell, wheel: Path) -> Self:
        toolchain = {"backend": cell.project.backend}
        with suppress(FileNotFoundError):
            toolchain |= json.loads((cell.root / cell.build_folder / _TOOLCHAIN).read_bytes())
        return cls(cell.selection.name, "", sha256_of(wheel), settings_of(cell), toolchain)

    @classmethod
    def read(cls, wheel: Path) -> Self | None:
        """None unless there is one, and it is about these very bytes."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            stored = json.loads(record_path(wheel).read_bytes())
            record = cls(**{key: stored[key] for key in cls._fields if key in stored})
            return record if record.sha256 == sha256_of(wheel) else None
        return None

    def write(self, wheel: Path) -> None:
        stored = {key: value for key, value in self._asdict().items() if value is not False}
        write_if_changed(
            record_path(wheel), json.dumps({"format": FORMAT, **stored}, indent=2) + "\n"
        )


def note_toolchain(cell: Cell, toolchain: Toolchain | None) -> None:
    """The backend may be another process, so this goes through the build folder."""
    versions = toolchain.versions if toolchain else {}
    write_if_changed(cell.root / cell.build_folder / _TOOLCHAIN, json.dumps(versions))


def record_path(wheel: Path) -> Path:
    """Hidden, so that `twine upload dist/NAME/*` does not meet it."""
    return wheel.with_name(f".{wheel.name}.json")


def settings_of(cell: Cell) -> dict[str, Any]:
    values = {key: entry["value"] for key, entry in explanation(cell.settings)["settings"].items()}
    values[settings.ENV.key] = sorted(cell.settings[settings.ENV])  # The values may be secrets.
    del values[settings.JOBS.key], values[settings.LAUNCHER.key]  # They do not change the wheel.
    return values
