"""Writing .zenodo.json, and judging one."""

from pathlib import Path
from typing import NamedTuple

from wheelkiln import console, files
from wheelkiln.config import Project, load_project
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.zenodo import committed, rules
from wheelkiln.zenodo.committed import FILE, Comparison
from wheelkiln.zenodo.findings import Finding
from wheelkiln.zenodo.metadata import Metadata, gather

_KEEP = "Move what you want to keep into CITATION.cff or the zenodo block of wheelkiln.yaml,"
_REPLACE = "then run: wheelkiln zenodo write --force"
_RUN = "Run: wheelkiln zenodo write"


class Update(NamedTuple):
    metadata: Metadata
    found: Comparison
    written: bool
    refusal: WheelkilnError | None


def write(root: Path, *, check: bool, force: bool) -> Update:
    """Bring .zenodo.json up to date. With `check`, refuse it if it is not, and write nothing."""
    metadata, content = gather(load_project(root)), committed.read(root)
    found, text = committed.compare(content, metadata.fields), committed.render(metadata.fields)
    ok = found.state == "current" or (not check and (force or found.state != "hand-made"))
    # A current file without the marker is still its author's.
    wanted = ok and not check and (force or found.marked or found.state != "current")
    if written := wanted and content != text.encode():
        files.write_if_changed(root / FILE, text)
    return Update(metadata, found, written, None if ok else _refusal(found, check))


def _refusal(found: Comparison, check: bool) -> WheelkilnError:
    if found.state == "missing":
        return WheelkilnError("is missing or empty.", _RUN, at=Location(FILE))
    if found.state == "outdated":
        return WheelkilnError("is out of date.", *found.differences, _RUN, at=Location(FILE))
    verdict = "is out of date" if check else "was left as it is"
    message = f"{verdict}: it was written or edited by hand, and differs from the project."
    return WheelkilnError(message, *found.differences, _KEEP, _REPLACE, at=Location(FILE))


def check(root: Path, file: Path | None) -> tuple[Path, list[Finding]]:
    """The file that was judged, and the findings. Nothing else of the project is read."""
    if not file and not (root / FILE).exists():
        hint = "Name a file, or make this one: wheelkiln zenodo write"
        raise ConfigError("does not exist.", hint, at=Location(FILE))
    shown = file / FILE if file and (root / file).is_dir() else file or Path(FILE)
    return shown, rules.judge_file(files.read_input(root / shown, str(shown)), str(shown))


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
    if not is_generated:
        return
    if committed.compare(content, gather(project, for_deposit=True).fields).state == "outdated":
        console.warn(f"{FILE} is out of date, and Zenodo reads it after a GitHub release. {_RUN}")
