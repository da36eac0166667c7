"""Asks CMake and Ninja what a subproject's build has read."""

import json
import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wheelkiln import process
from wheelkiln.planner.plan import Plan, Step, Subproject
from wheelkiln.runner.staleness import clues
from wheelkiln.runner.staleness.ledger import Reads
from wheelkiln.runner.staleness.reads import Tracker

_API = ".cmake/api/v1"
_KINDS = {".c": "c", ".S": "c", ".cu": "cuda"}


class Witness:
    def __init__(self, plan: Plan, subproject: Subproject) -> None:
        self._plan, self._subproject = plan, subproject
        self._build = plan.root / subproject.directory / "build"

    def ask_cmake(self) -> None:
        """It answers while it configures."""
        (self._build / _API / "query").mkdir(parents=True)
        for question in ("cmakeFiles-v1", "codemodel-v2"):
            (self._build / _API / "query" / question).touch()

    def objects(self) -> dict[str, Reads]:
        """Of those that have been compiled, by the rules for the project's own."""
        tracker, found = Tracker(self._plan), {}
        for edge in json.loads(self._ninja("compdb")):
            output, source = (self._relative(self._build / edge[key]) for key in ("output", "file"))
            if not (self._plan.root / f"{output}.d").exists():
                continue
            words = tuple(
                word for word in shlex.split(edge["command"]) if edge["output"] not in word
            )
            kind = _KINDS.get(os.path.splitext(source)[1], "c++")
            if read := tracker.reads(Step(kind, source, words, output, (source,), f"{output}.d")):
                found[output] = self._reads({*read.own, *read.files}, read.sought, read.directories)
        return found

    def whole(self, objects: Iterable[Reads], programs: Iterable[str]) -> Reads:
        """CMake does not list what file(READ) or a glob saw, so whole directories count as read."""
        root, objects = self._plan.root, list(objects)
        listed = {
            *(path for read in objects for path in (*read.own, *read.files)),
            *(
                self._relative(root / path)
                for path in (*self._cmake_inputs(), *self._build_inputs())
            ),
        }
        listed = {path for path in listed if not self._is_made(path)}
        local = {
            os.path.dirname(p)
            for p in listed
            if not p.startswith(("/", f"{self._plan.directory}/"))
        }
        trees = (self._source, root / self._subproject.prefix, *self._installed_sources())
        paths = {
            *listed,
            *programs,
            *(path for directory in local for path in self._tree(root / directory, is_deep=False)),
            *(path for tree in trees for path in self._tree(tree, is_deep=True)),
            str(self._build / "CMakeCache.txt"),
        }
        return self._reads(
            (path for path in paths if os.path.isfile(root / path) or os.path.isdir(root / path)),
            {name for read in objects for name in read.sought},
            {directory for read in objects for directory in read.directories},
        )

    @property
    def _source(self) -> Path:
        return Path(self._reply("cmakeFiles-*")[0]["paths"]["source"])

    def _cmake_inputs(self) -> Iterator[Path]:
        source = self._source
        yield from (source / each["path"] for each in self._reply("cmakeFiles-*")[0]["inputs"])

    def _build_inputs(self) -> Iterator[Path]:
        for line in self._ninja("inputs", "--no-shell-escape", "all").splitlines():
            yield (path := self._build / line)
            if line.endswith(".a"):
                yield from map(Path, clues.in_thin_archive("", str(path)))

    def _installed_sources(self) -> Iterator[Path]:
        installers = (i for reply in self._reply("directory-*") for i in reply["installers"])
        paths = (p for i in installers if i["type"] != "target" for p in i.get("paths", ()))
        source = self._source
        for path in (source / (each if isinstance(each, str) else each["from"]) for each in paths):
            if not self._is_made(self._relative(path)):
                yield path

    def _tree(self, top: Path, *, is_deep: bool) -> Iterator[str]:
        yield str(top)
        for directory, subdirectories, files in os.walk(top):
            yield from (directory, *(f"{directory}/{name}" for name in files))
            subdirectories[:] = [
                n for n in subdirectories if is_deep and not self._is_state(Path(directory, n))
            ]

    def _is_state(self, directory: Path) -> bool:
        is_output = directory.parent == self._plan.root and directory.name in ("build", "dist")
        is_tools = directory.name.startswith(".") or directory.name == "__pycache__"
        return is_output or is_tools or (directory / "pyvenv.cfg").exists()

    def _reads(
        self, paths: Iterable[str], sought: Iterable[str], directories: Iterable[str]
    ) -> Reads:
        files = set(map(self._relative, paths))
        own = set(filter(self._is_made, files))
        beside = (os.path.dirname(path) or "." for path in files if not path.startswith("/"))
        searched = {self._relative(directory) for directory in (*directories, *beside)}
        return Reads(own, files - own, set(sought), {f for f in searched if not self._is_made(f)})

    def _is_made(self, path: str) -> bool:
        return path.startswith(f"{self._subproject.directory}/")

    def _relative(self, path: str | Path) -> str:
        text, root = str(path), str(self._plan.root)
        is_local = f"{text}/".startswith(f"{root}/")
        return os.path.relpath(text, root) if is_local else text

    def _reply(self, pattern: str) -> list[Any]:
        return [
            json.loads(path.read_bytes()) for path in (self._build / _API / "reply").glob(pattern)
        ]

    def _ninja(self, *tool: str) -> str:
        return process.check((process.program("ninja"), "-t", *tool), cwd=self._build)
