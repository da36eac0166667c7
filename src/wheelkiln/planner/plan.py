"""A build as data. The Ninja file, compile_commands.json and `plan` are views of it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln import process
from wheelkiln.config import Target
from wheelkiln.errors import Location
from wheelkiln.planner.prebuilt import Vendored
from wheelkiln.toolchain.choice import Toolchain
from wheelkiln.toolchain.libraries.model import StableAbi
from wheelkiln.toolchain.python.interpreter import Interpreter

LANGUAGES = ("c", "c++", "cuda", "hip")
INSTALL_PREFIX = "/prefix"


class Step(NamedTuple):
    """Paths are relative to the project, so that no result depends on where that is."""

    kind: str  # a language, its -header, or generate, cython, link, split or strip
    label: str
    arguments: tuple[str, ...]
    output: str
    inputs: tuple[str, ...]
    depfile: str = ""
    captures_output: bool = False
    is_python: bool = False
    declares_inputs: bool = True  # Only a generator may leave them unsaid.
    variables: tuple[str, ...] = ()  # each NAME=VALUE


class Subproject(NamedTuple):
    """A call of CMake."""

    target: Target
    directory: str
    arguments: tuple[str, ...]
    env: process.Changes
    files: Mapping[str, str]  # written before it runs

    @staticmethod
    def prefix_in(directory: str) -> str:
        return f"{directory}/install{INSTALL_PREFIX}"

    @property
    def prefix(self) -> str:
        return self.prefix_in(self.directory)

    @property
    def location(self) -> Location:
        return self.target.cmake[0].location


class Plan(NamedTuple):
    root: Path
    directory: str
    python: Interpreter
    toolchain: Toolchain | None = None
    steps: tuple[Step, ...] = ()
    files: Mapping[str, str] = {}  # written before the steps run
    env: process.Changes = {}  # noqa: RUF012
    binaries: Mapping[str, str] = {}  # by their names in the wheel
    generated: Mapping[str, str] = {}  # by their paths in the project
    debug_files: tuple[str, ...] = ()
    extensions: Mapping[str, Location] = {}  # by their names in the wheel
    launchers: Mapping[str, tuple[str, ...]] = {}  # by language
    requirements: tuple[str, ...] = ()
    rpaths: tuple[str, ...] = ()
    unbundled: tuple[str, ...] = ()
    versions: Mapping[str, str] = {}  # of the frameworks, by distribution
    stable_abis: tuple[tuple[str, StableAbi], ...] = ()  # each with a binary's name in the wheel
    decisions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    library_directories: tuple[str, ...] = ()  # which hold what vendored shared libraries need
    # They run first. What they install, by target, gives the plan of all the rest.
    subprojects: tuple[Subproject, ...] = ()
    with_installed: "Callable[[Mapping[str, Vendored]], Plan] | None" = None

    def compile_commands(self) -> list[dict[str, Any]]:
        root = str(self.root)
        return [
            {"directory": root, "file": s.inputs[0], "arguments": s.arguments, "output": s.output}
            for s in self.steps
            if s.kind in LANGUAGES
        ]
