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
    """A service that hosts the project, its released files and its static index."""

    base_urls: list[str]  # each way to write the URL where attached files are served

    def restore_index(self, directory: Path) -> None:
        """Put the static index of the earlier releases into a directory, if there is one."""

    def save_index(self, directory: Path) -> None:
        """Store a directory as the static index."""

    def attach(self, version: str, files: Sequence[Path], notes: str) -> None:
        """Make the tag's release if there is none, and add the files that it lacks."""


def release(host: Host, arguments: Sequence[str]) -> bool:
    """Release the project and attach its files. Return whether there is an index to publish."""
    settings = index_settings()
    if settings is None:
        _release_and_attach(host, arguments)
        return False
    _require_served(settings.get("base_url"), host.base_urls)

    # The index lies outside the checkout, which a release needs to be clean.
    with tempfile.TemporaryDirectory() as directory:
        host.restore_index(Path(directory))
        is_attached = _release_and_attach(host, ["--static-index", directory, *arguments])
        # The directory is empty as long as PyPI has taken every file.
        if not is_attached or not any(Path(directory).iterdir()):
            return False
        # The index is saved last, so that its links always work.
        host.save_index(Path(directory))
    return True


def index_settings() -> dict[str, Any] | None:
    """Return `release.static_index` from the project's file, or None if it has none."""
    for path in (Path("wheelkiln.yaml"), Path("wheelkiln.yml")):
        if path.exists():
            document = yaml.safe_load(path.read_bytes()) or {}
            settings: dict[str, Any] | None = (document.get("release") or {}).get("static_index")
            return settings
    return None


def missing_files(files: Sequence[Path], attached: Mapping[str, str]) -> list[Path]:
    """Return the files that a release lacks, and end the job if it has other bytes under a name.

    `attached` gives the SHA-256 of each file that the release has already.
    """
    known = [path for path in files if path.name in attached]
    differing = [path.name for path in known if sha256_of(path) != attached[path.name]]
    if differing:
        sys.exit(
            f"The release already has other bytes under these names: {', '.join(differing)}.\n"
            "  They are never replaced. Release a new version."
        )
    return [path for path in files if path not in known]


def sha256_of(path: Path) -> str:
    """Return a file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run(*command: str | Path, **options: Any) -> str:
    """Run a command and return its output. If it fails, end the job with its status."""
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", **options)
    if done.returncode:
        print(f"{done.stdout}\n{command[0]} {command[1]} failed.".lstrip(), file=sys.stderr)
        sys.exit(done.returncode)
    return str(done.stdout)


def _require_served(base_url: str | None, served: Sequence[str]) -> None:
    """End the job if the index would link to a place where the host serves none of its files."""
    if base_url and base_url.rstrip("/").lower() not in map(str.lower, served):
        sys.exit(
            f"release.static_index.base_url is {base_url}, where this job puts no file.\n"
            f"  Set it to {served[0]}/ in wheelkiln.yaml."
        )


def _release_and_attach(host: Host, arguments: Sequence[str]) -> bool:
    """Run `wheelkiln release`, and attach its files. Return False if that was a rehearsal."""
    report = json.loads(run("sh", "ci/release.sh", "--json", *arguments))
    if report.get("rehearsal"):
        # A release here may be immutable, and Zenodo's GitHub integration gives it a DOI.
        print("An upload to TestPyPI is a rehearsal, so no release is made here.", file=sys.stderr)
        return False

    linked = report["static_index"]["files"] if report.get("static_index") else []
    files_by_name = {path.name: path for path in map(Path, (*report["files"], *linked))}
    notes_file = files_by_name["manifest.json"].with_name("NOTES.md")
    notes = notes_file.read_text(encoding="utf-8") if notes_file.exists() else ""
    host.attach(report["version"], list(files_by_name.values()), notes)
    return True
