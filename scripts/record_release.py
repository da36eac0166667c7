"""Usage: record_release.py COMMIT. Keeps what that release promised, for test_promises.py."""

import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.promises import RELEASED, interface, store
from support.tools import REPOSITORY, new_venv


def main(commit: str) -> None:
    destination = RELEASED / commit
    if destination.exists():
        sys.exit(f"{destination} exists, and a record is never replaced.")
    with TemporaryDirectory() as name:
        work = Path(name)
        os.environ.pop("PYTHONPATH", None)  # It could put other code before the release's.
        os.environ["WHEELKILN_CACHE_DIR"] = str(work / "cache")
        release = f"wheelkiln[publish] @ git+{REPOSITORY.as_uri()}@{commit}"
        python = new_venv(work / "venv", release)

        record = work / "record"
        store(python, work / "stored", record)
        promised = interface(python, work / "asked")
        (record / "interface.json").write_text(json.dumps(promised, indent=1) + "\n")
        refuse_local_paths(record, [work, REPOSITORY, Path.home()])
        shutil.copytree(record, destination)


def refuse_local_paths(record: Path, directories: list[Path]) -> None:
    """Exit if a JSON file names one of the directories, as a variable such as CPATH can cause."""
    for file in record.rglob("*.json"):
        text = file.read_text(encoding="utf-8")
        for directory in directories:
            if f"{directory}/" in text:
                sys.exit(f"{file.name} names {directory}. Unset the variable that holds it.")


if __name__ == "__main__":
    main(*sys.argv[1:])
