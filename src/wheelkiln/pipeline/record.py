"""How a wheel was built, kept beside it for the release's manifest."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from wheelkiln.config import settings
from wheelkiln.config.explanation import explanation
from wheelkiln.files import sha256_of, write_if_changed
from wheelkiln.native.plan import Plan
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.compilers import dotted

FORMAT = 1
_TOOLCHAIN = "toolchain.json"


def note_toolchain(cell: Cell, plan: Plan) -> None:
    """The backend may be another process, so this goes through the build folder."""
    tools = {}
    if plan.toolchain:
        compilers = plan.toolchain.host.compilers
        tools = {name: f"{c.family} {dotted(c.version)}" for name, c in compilers.items()}
        if cuda := plan.toolchain.cuda:
            by = f"clang {dotted(cuda.compiler.version)}" if cuda.by_clang else "nvcc"
            tools["cuda"] = f"{by} with CUDA {dotted(cuda.toolkit.version)}"
    write_if_changed(cell.root / plan.folder / _TOOLCHAIN, json.dumps(tools))


def record_path(wheel: Path) -> Path:
    """Hidden, so that `twine upload dist/NAME/*` does not meet it."""
    return wheel.with_name(f".{wheel.name}.json")


def settings_of(cell: Cell) -> dict[str, Any]:
    values = {key: entry["value"] for key, entry in explanation(cell.settings)["settings"].items()}
    values[settings.ENV.key] = sorted(cell.settings[settings.ENV])  # The values may be secrets.
    del values[settings.JOBS.key], values[settings.LAUNCHER.key]  # They do not change the wheel.
    return values


def write_record(cell: Cell, wheel: Path) -> None:
    toolchain = {"backend": cell.project.backend}
    with suppress(FileNotFoundError):
        toolchain |= json.loads((cell.root / cell.build_folder / _TOOLCHAIN).read_bytes())
    record = {
        "format": FORMAT,
        "selection": cell.selection.name,
        "commit": "",
        "sha256": sha256_of(wheel),
        "settings": settings_of(cell),
        "toolchain": toolchain,
    }
    _store(wheel, record)


def amend(wheel: Path, **facts: object) -> None:
    if record := read_record(wheel):
        _store(wheel, record | facts)


def _store(wheel: Path, record: dict[str, Any]) -> None:
    write_if_changed(record_path(wheel), json.dumps(record, indent=2) + "\n")


def read_record(wheel: Path) -> dict[str, Any] | None:
    """None unless there is one, and it is about these very bytes."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        record: dict[str, Any] = json.loads(record_path(wheel).read_bytes())
        if record["sha256"] == sha256_of(wheel):
            return record
    return None
