"""Usage: record_release.py COMMIT. Keeps what that release promised, for test_promises.py."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.promises import RELEASED, interface, store
from support.tools import REPOSITORY, new_venv


def main(commit: str) -> None:
    with TemporaryDirectory() as work:
        release = f"wheelkiln[publish] @ git+{REPOSITORY.as_uri()}@{commit}"
        python = new_venv(Path(work, "venv"), release)
        store(python, Path(work, "stored"), RELEASED / commit)
        promised = interface(python, Path(work, "asked"))
    (RELEASED / commit / "interface.json").write_text(json.dumps(promised, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
