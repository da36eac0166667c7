"""Writing .zenodo.json, and judging one."""

from pathlib import Path
from typing import Any

from wheelkiln import console, files
from wheelkiln.config.project import Project, load_project
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.zenodo import committed, rules
from wheelkiln.zenodo.committed import FILE, Comparison
from wheelkiln.zenodo.findings import Finding
from wheelkiln.zenodo.metadata import gather

_KEEP = "Move what you want to keep into CITATION.cff or the zenodo block of wheelkiln.yaml,"
_REPLACE = "then run: wheelkiln zenodo write --force"
_RUN = "Run: wheelkiln zenodo write"


def write(root: Path, *, check: bool = False, force: bool = False, as_json: bool = False) -> Path:
    """Bring .zenodo.json up to date. With `check`, fail if it is not, and write nothing."""
    metadata = gather(load_project(root))
    for warning in metadata.warnings:
        console.warn(warning)
    path = root / FILE
    found = committed.compare(committed.read(root), metadata.fields)
    ok = found.state == "current" or (not check and (force or found.state != "hand-made"))
    # A current file without the marker is still its author's.
    wanted = ok and not check and (force or found.marked or found.state != "current")
    written = wanted and _store(path, committed.render(metadata.fields))
    if as_json:
        console.result_json(
            {
                "path": str(path),
                "ok": ok,
                "found": found.state,
                "written": written,
                "differences": found.differences,
                "metadata": metadata.fields,
                "warnings": [str(warning) for warning in metadata.warnings],
            }
        )
    elif ok:
        console.result(f"Wrote {path}" if written else f"{path} is up to date.")
    if not ok:
        raise _refusal(found, check)
    return path


def _store(path: Path, text: str) -> bool:
    changed = not path.exists() or path.read_bytes() != text.encode()
    files.write_if_changed(path, text)
    return changed


def _refusal(found: Comparison, check: bool) -> WheelkilnError:
    if found.state == "missing":
        return WheelkilnError("is missing or empty.", Location(FILE), _RUN)
    if found.state == "outdated":
        return WheelkilnError("is out of date.", Location(FILE), *found.differences, _RUN)
    verdict = "is out of date" if check else "was left as it is"
    message = f"{verdict}: it was written or edited by hand, and differs from the project."
    return WheelkilnError(message, Location(FILE), *found.differences, _KEEP, _REPLACE)


def check(root: Path, file: Path | None = None, *, as_json: bool = False) -> None:
    """Fail if Zenodo would refuse the file. Nothing else of the project is read."""
    shown = file or Path(FILE)
    if (root / shown).is_dir() and file:
        shown /= FILE
    if not file and not (root / shown).exists():
        raise ConfigError(
            "does not exist.",
            Location(FILE),
            "Name a file, or make this one: wheelkiln zenodo write",
        )
    findings = rules.judge_file(files.read_input(root / shown, str(shown)), str(shown))
    errors = sum(finding.severity == "error" for finding in findings)
    if as_json:
        console.result_json({"ok": not errors, "findings": [_entry(each) for each in findings]})
    else:
        for finding in findings:
            console.result(f"{finding.severity}: {finding.problem}")
    if errors:
        raise WheelkilnError(f"Zenodo would refuse {shown}, and not archive the release.")
    if not as_json:
        console.result(f"{shown} has nothing that Zenodo is known to refuse.")


def require_acceptable(root: Path) -> None:
    """Zenodo reads the file only after a release has been made, and then fails silently."""
    if (content := committed.read(root)) is not None:
        findings = rules.judge_file(content, FILE)
        if errors := [finding.problem for finding in findings if finding.severity == "error"]:
            raise WheelkilnError.of(errors)


def warn_if_outdated(project: Project) -> None:
    """Only a generated file is meant to follow the project."""
    content = committed.read(project.root)
    # Asked first, because a project with a hand-made file may have metadata that `gather` refuses.
    is_generated = committed.compare(content, {}).state == "outdated"
    if is_generated and committed.compare(content, gather(project).fields).state == "outdated":
        console.warn(f"{FILE} is out of date, and Zenodo reads it after a GitHub release. {_RUN}")


def _entry(finding: Finding) -> dict[str, Any]:
    message, location, hints = finding.problem
    return {
        "path": location and location.source,
        "line": location and location.line,
        "rule": finding.rule,
        "severity": finding.severity,
        "message": message,
        "mend": " ".join(hints),
    }
