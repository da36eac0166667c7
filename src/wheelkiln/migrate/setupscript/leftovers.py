"""Names what a setup.py does beside building its extensions, and what it was not seen to do."""

import ast
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from wheelkiln.config.hiding import without_secrets
from wheelkiln.config.setupfiles import find_setup_calls
from wheelkiln.errors import Location, listing
from wheelkiln.migrate.setupscript import machines
from wheelkiln.migrate.setupscript.model import SETUP_PY, Branch, Leftover
from wheelkiln.migrate.setupscript.running import Recordings

_LONGEST_QUOTE = 70


class SetupScript:
    """Finds the lines of a setup.py that a message is about."""

    def __init__(self, root: Path) -> None:
        path = root / SETUP_PY
        self._has_file = path.exists()
        with warnings.catch_warnings(action="ignore"):
            self._nodes = list(ast.walk(ast.parse(path.read_bytes() if self._has_file else b"")))
        self._configuration = "setup.cfg" if (root / "setup.cfg").exists() else "pyproject.toml"

    def argument(self, name: str) -> Location:
        """Return the line of an argument of setup(), or else that of the call."""
        for call in find_setup_calls(self._nodes):
            lines = [keyword.lineno for keyword in call.keywords if keyword.arg == name]
            return Location(SETUP_PY, (lines or [call.lineno])[0])
        return Location(SETUP_PY if self._has_file else self._configuration)

    def command(self, class_name: str) -> Location:
        """Return the line that defines a command's class, or else the one that names it."""
        for node in self._nodes:
            if isinstance(node, ast.ClassDef) and node.name == class_name:
                return Location(SETUP_PY, node.lineno)
        return self.argument("cmdclass")


def find_leftovers(
    recordings: Recordings, script: SetupScript, shown: Callable[[str], str]
) -> Iterator[Leftover]:
    """Yield all that the runs have left open. `shown` makes a text of the script's fit to print."""
    yield from _failures(recordings, shown)
    yield from _branches_not_taken(recordings)
    yield from _variables(recordings)
    for recording in recordings.all:
        for command, class_name in recording.commands.items():
            message = (
                f"the command {class_name} is not carried over. See what it adds to {command}."
            )
            yield Leftover(script.command(class_name), message)
        for name in recording.unsupported:
            message = f"{name} is left out, since wheelkiln.yaml has nothing of that meaning."
            yield Leftover(script.argument(name), message)
        for option, location in recording.cython_options.items():
            message = f"{shown(option)} is left out. A directive can go into the .pyx file itself."
            yield Leftover(location, message)
    extras = [recording.extras for recording in recordings.working.values()]
    if any(each != extras[-1] for each in extras):
        message = "extras_require depends on the machine. It is taken as with the newest CUDA."
        yield Leftover(script.argument("extras_require"), message)


def _failures(recordings: Recordings, shown: Callable[[str], str]) -> Iterator[Leftover]:
    """Yield each line at which the script refuses a release of CUDA."""
    releases_by_line: dict[Location, list[str]] = {}
    reasons = {}
    for machine, recording in recordings.by_machine.items():
        if machine.cuda and recording.failure:
            location = recording.failure_location or Location(SETUP_PY)
            releases_by_line.setdefault(location, []).append(machine.cuda_text)
            reasons[location] = _shorten(shown(recording.failure))
    for location, releases in releases_by_line.items():
        message = (
            f"it stops under CUDA {listing(releases)}, and wheelkiln will not: {reasons[location]}"
        )
        yield Leftover(location, message)


def _branches_not_taken(recordings: Recordings) -> Iterator[Leftover]:
    """Yield each branch with code that no machine has led into, as that for another system."""
    with_code: set[Branch] = set()
    taken: set[Branch] = set()
    for recording in recordings.all:
        with_code.update(recording.branches_with_code)
        taken.update(recording.branches_taken)
    for branch in with_code - taken:
        test = _shorten(without_secrets(branch.test))
        verdict = "was never true" if branch.outcome else "was never false"
        yield Leftover(branch.location, f"`{test}` {verdict}, so that case is left out.")


def _variables(recordings: Recordings) -> Iterator[Leftover]:
    """Yield each variable that steered the script or that it sets, unless wheelkiln has it too."""
    read: dict[str, Location] = {}
    written: dict[str, Location] = {}
    for recording in reversed(recordings.all):
        read |= recording.variables_read
        written |= recording.variables_set
    for name, location in read.items():
        if name not in machines.CONTROLLED_VARIABLES:
            state = "had this shell's value" if name in os.environ else "was not set"
            yield Leftover(location, f"${name} {state}, and has no effect from now on.")
    for name, location in written.items():
        if name not in ("TORCH_CUDA_ARCH_LIST", "MAX_JOBS"):
            yield Leftover(location, f"${name} is not set any more. The setting env can do that.")


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - len("...")] + "..."
