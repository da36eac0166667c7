"""SHA256SUMS and manifest.json. They hold no time, so a second run writes the same bytes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wheelkiln import console
from wheelkiln.audit.breakdown import break_down
from wheelkiln.errors import ConfigError, Location, Problem, WheelkilnError
from wheelkiln.files import sha256_of, write_if_changed
from wheelkiln.gpu import coverage
from wheelkiln.pipeline.artifacts import Artifact, files_in
from wheelkiln.pipeline.record import BuildRecord, settings_of

FORMAT = 1
SUMS, MANIFEST, NOTES = "SHA256SUMS", "manifest.json", "NOTES.md"
_WAY_OUT = "Run `wheelkiln release` again, or name the files one by one."


def write(
    directory: Path,
    files: Sequence[Artifact],
    facts: Mapping[str, str],
    routes: Mapping[Path, list[str]],
) -> list[Path]:
    entries = sorted(map(_entry, files), key=lambda entry: entry["name"])
    for entry in entries if routes else ():
        entry["destinations"] = routes[directory / entry["name"]]
    texts = {
        SUMS: "".join(f"{entry['sha256']}  {entry['name']}\n" for entry in entries),
        MANIFEST: json.dumps({"format": FORMAT, **facts, "files": entries}, indent=2) + "\n",
    }
    for name, text in texts.items():
        write_if_changed(directory / name, text)
    return [directory / name for name in texts]


def released_files(
    paths: Sequence[Path], endings: tuple[str, ...], *, place: str = "", commit: str = ""
) -> list[Path]:
    """As `files_in`, but a release's directory gives only what its manifest lists.

    With `place`, only the files that go there. With `commit`, the caller is about to make that
    commit's release: other manifests are outdated, and it will notice missing files itself.
    """
    files = files_in(paths, endings)
    named = {path.resolve() for path in paths}
    for manifest in sorted(m for path in paths if path.is_dir() for m in path.rglob(MANIFEST)):
        if not (entries := _entries(manifest, commit)):
            continue
        directory = manifest.parent
        _require_unchanged([p for p in entries if p.is_file() or not commit], entries)
        wanted = {
            p for p, e in entries.items() if not place or place in e.get("destinations", [place])
        }
        wanted |= {manifest, directory / SUMS}
        for file in [f for f in files if f.is_relative_to(directory) and f not in wanted]:
            if file.resolve() not in named:
                why = "gives it another destination" if file in entries else "does not list it"
                console.warn(f"{file} is left out, since {manifest} {why}.")
                files.remove(file)
    return files


def _entries(manifest: Path, commit: str) -> dict[Path, dict[str, Any]]:
    """Nothing for another program's file of that name."""
    try:
        stored = json.loads(manifest.read_bytes())
        if not ("commit" in stored or manifest.with_name(SUMS).exists()):
            return {}
        if stored["format"] != FORMAT:
            message = f"has the format {stored['format']}, and this wheelkiln reads {FORMAT}."
            raise ConfigError(message, "Upgrade wheelkiln.", at=Location(str(manifest)))
        entries = {manifest.with_name(entry["name"]): entry for entry in stored["files"]}
        return entries if commit in ("", stored["commit"]) else {}
    except (ValueError, KeyError, TypeError):
        raise ConfigError("is damaged.", _WAY_OUT, at=Location(str(manifest))) from None


def _require_unchanged(paths: Sequence[Path], entries: Mapping[Path, Mapping[str, Any]]) -> None:
    problems = [
        Problem(f"{path} is {state}, though {MANIFEST} lists it.", None, (_WAY_OUT,))
        for path in paths
        if (state := _change(path, entries[path].get("sha256")))
    ]
    if problems:
        raise WheelkilnError.of(problems)


def _change(path: Path, digest: object) -> str:
    if not path.is_file():
        return "missing"
    return "" if sha256_of(path) == digest else "not the file that was released"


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
