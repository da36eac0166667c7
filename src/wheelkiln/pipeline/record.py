"""How a wheel was built, kept beside it for the release's manifest."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from wheelkiln import __version__
from wheelkiln.config import settings
from wheelkiln.config.explanation import explanation, plain
from wheelkiln.config.variables import holds_flags
from wheelkiln.files import sha256_of, write_if_changed
from wheelkiln.pipeline import requirements
from wheelkiln.pipeline.cell import Cell
from wheelkiln.planner.plan import Plan

FORMAT = 1
_TOOLS = "tools.json"


class BuildRecord(NamedTuple):
    selection: str
    commit: str
    sha256: str
    settings: dict[str, Any]
    toolchain: dict[str, str]
    verified: bool = False
    build_requires: Mapping[str, str] = {}  # their versions, by name
    environment: Mapping[str, str] = {}  # what the settings took from the shell

    @classmethod
    def of(cls, cell: Cell, wheel: Path) -> Self:
        compilers, packages = json.loads((cell.root / cell.build_directory / _TOOLS).read_bytes())
        toolchain = {"backend": cell.project.backend, "python": _python(cell), **compilers}
        record = cls(cell.selection.name, "", sha256_of(wheel), settings_of(cell), toolchain)
        return record._replace(build_requires=packages, environment=environment_of(cell))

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


def _python(cell: Cell) -> str:
    """A Python for another processor cannot be asked for its release."""
    is_probed = cell.platform.is_host and not cell.settings[settings.PYTHON_ROOT]
    if not is_probed:
        return f"CPython {cell.python}"
    return f"CPython {cell.env.release}{'t' * cell.python.endswith('t')}"


def note_toolchain(cell: Cell, plan: Plan) -> None:
    """For a build by wheelkiln's own backend, in this process."""
    packages = {"wheelkiln": __version__, **requirements.versions(cell), **plan.versions}
    note_tools(cell, plan.toolchain.versions if plan.toolchain else {}, packages)


def note_tools(cell: Cell, compilers: Mapping[str, str], packages: Mapping[str, str]) -> None:
    """The backend may be another process, so their versions go through the build directory."""
    noted = json.dumps((compilers, dict(sorted(packages.items()))))
    write_if_changed(cell.root / cell.build_directory / _TOOLS, noted)


def record_path(wheel: Path) -> Path:
    """Hidden, so that `twine upload dist/NAME/*` does not meet it."""
    return wheel.with_name(f".{wheel.name}.json")


def settings_of(cell: Cell) -> dict[str, Any]:
    values = {key: entry["value"] for key, entry in explanation(cell.settings)["settings"].items()}
    values[settings.ENV.key] = sorted(cell.settings[settings.ENV])  # The values may be secrets.
    return {key: value for key, value in values.items() if settings.BY_KEY[key].changes_wheel}


def environment_of(cell: Cell) -> dict[str, str]:
    """Flags may hold secrets, and MAX_JOBS does not change the wheel."""
    names = (name for name in cell.settings.from_environment if name != "MAX_JOBS")
    shell = {name: "***" if holds_flags(name) else cell.env.variables[name] for name in names}
    return dict(plain(settings.ENV.key, shell))
