"""The steps of a release job, whichever service hosts the project. Each can be repeated."""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import yaml


class Host(Protocol):
    base_urls: list[str]  # the ways to write where attached files are served

    def restore_index(self, directory: Path) -> None: ...

    def save_index(self, directory: Path) -> None: ...

    def attach(self, version: str, files: Sequence[Path], notes: str) -> None: ...


def release(host: Host, arguments: Sequence[str]) -> bool:
    """Gives whether there is an index. It is saved last, so that its links always work."""
    settings = index_settings()
    if settings is None:
        _release_and_attach(host, arguments)
        return False
    _require_served(settings.get("base_url"), host.base_urls)
    with tempfile.TemporaryDirectory() as directory:  # A release needs a clean checkout.
        host.restore_index(Path(directory))
        _release_and_attach(host, ["--static-index", directory, *arguments])
        if has_index := any(Path(directory).iterdir()):  # So far, PyPI may have taken every file.
            host.save_index(Path(directory))
    return has_index


def index_settings() -> dict[str, Any] | None:
    for path in (Path("wheelkiln.yaml"), Path("wheelkiln.yml")):
        if path.exists():
            document = yaml.safe_load(path.read_bytes()) or {}
            settings: dict[str, Any] | None = (document.get("release") or {}).get("static_index")
            return settings
    return None


def missing_files(files: Sequence[Path], attached: Mapping[str, str]) -> list[Path]:
    """`attached` gives the SHA-256 of each file that the release has already."""
    known = [path for path in files if path.name in attached]
    if differing := [path.name for path in known if sha256_of(path) != attached[path.name]]:
        sys.exit(
            f"The release already has other bytes under these names: {', '.join(differing)}.\n"
            "  They are never replaced. Release a new version."
        )
    return [path for path in files if path not in known]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run(*command: str | Path, **options: Any) -> str:
    """Gives the command's output. If it fails, it has said why, and the job ends."""
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", **options)
    if done.returncode:
        print(f"{done.stdout}\n{command[0]} {command[1]} failed.".lstrip(), file=sys.stderr)
        sys.exit(done.returncode)
    return str(done.stdout)


def _require_served(base_url: str | None, served: Sequence[str]) -> None:
    if base_url and base_url.rstrip("/").lower() not in map(str.lower, served):
        sys.exit(
            f"release.static_index.base_url is {base_url}, where this job puts no file.\n"
            f"  Set it to {served[0]}/ in wheelkiln.yaml."
        )


def _release_and_attach(host: Host, arguments: Sequence[str]) -> None:
    report = json.loads(run("sh", "ci/release.sh", "--json", *arguments))
    linked = report["static_index"]["files"] if report.get("static_index") else []
    files = {path.name: path for path in map(Path, (*report["files"], *linked))}
    notes = files["manifest.json"].with_name("NOTES.md")
    text = notes.read_text(encoding="utf-8") if notes.exists() else ""
    host.attach(report["version"], list(files.values()), text)
