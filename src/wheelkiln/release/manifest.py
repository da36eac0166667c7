"""SHA256SUMS and manifest.json. They hold no time, so a second run writes the same bytes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wheelkiln.audit.breakdown import break_down
from wheelkiln.files import sha256_of, write_if_changed
from wheelkiln.gpu.nvidia import coverage
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.record import BuildRecord, settings_of

FORMAT = 1


def write(folder: Path, files: Sequence[Artifact], facts: Mapping[str, str]) -> list[Path]:
    entries = sorted(map(_entry, files), key=lambda entry: entry["name"])
    texts = {
        "SHA256SUMS": "".join(f"{entry['sha256']}  {entry['name']}\n" for entry in entries),
        "manifest.json": json.dumps({"format": FORMAT, **facts, "files": entries}, indent=2) + "\n",
    }
    for name, text in texts.items():
        write_if_changed(folder / name, text)
    return [folder / name for name in texts]


def _entry(artifact: Artifact) -> dict[str, Any]:
    path = artifact.path
    entry = {"name": path.name, "bytes": path.stat().st_size, "sha256": sha256_of(path)}
    if not (artifact.is_wheel and artifact.cell):
        return entry
    record = BuildRecord.read(path)
    return entry | {
        "variant": artifact.cell.selection.name,
        "settings": record.settings if record else settings_of(artifact.cell),
        "toolchain": record.toolchain if record else None,
        "build_requires": record.build_requires if record else None,
        "environment": record.environment if record else None,
        "gpus": coverage.table(break_down(path).libraries),
    }
