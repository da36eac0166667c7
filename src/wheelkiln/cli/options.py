"""A command's parser, with the options that several commands share."""

import argparse
import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from wheelkiln.config import Project, Selection, load_project

if TYPE_CHECKING:
    from wheelkiln.pipeline.artifacts import Artifact

Options = argparse.Namespace
_SANDBOX = "https://sandbox.zenodo.org"


class Matching(argparse.Action):
    """For files to read. cmd and PowerShell leave * and ? to the program."""

    def __call__(
        self, parser: argparse.ArgumentParser, options: Options, given: Any, flag: str | None = None
    ) -> None:
        found = _matches(given if isinstance(given, list) else [given])
        if self.nargs or isinstance(self.default, list):
            setattr(options, self.dest, [*(getattr(options, self.dest) or ()), *found])
        elif len(found) > 1:
            raise argparse.ArgumentError(self, f"{given} matches {len(found)} files: name one")
        else:
            setattr(options, self.dest, found[0])


def _matches(paths: Sequence[Path]) -> list[Path]:
    """A pattern that matches nothing stays, to be reported as missing."""
    found: list[Path] = []
    for path in paths:
        pattern = str(path).replace("[", "[[]")
        names = () if os.path.lexists(path) else sorted(glob.glob(pattern))
        found += [*map(Path, names)] or [path]
    return found


class Parser(argparse.ArgumentParser):
    def runs(self, run: Callable[[Options], int | None] | None, *examples: str) -> None:
        self.set_defaults(run=run)
        self.epilog = "\n  wheelkiln ".join(("examples:", *examples))
        self.formatter_class = argparse.RawDescriptionHelpFormatter

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments") and "LIST" in self.format_usage():
            message += "\n  A LIST is one argument, with commas: 8.0,9.0"
        super().error(message)

    def add_switch(self, flag: str, help: str, group: Any = None) -> None:
        (group or self).add_argument(flag, action="store_true", help=help)

    def add_value(self, usage: str, help: str, group: Any = None, **how: Any) -> None:
        """`usage` is the flags and then the value's name, as in `-o --output DIR`."""
        *flags, metavar = usage.split()
        (group or self).add_argument(*flags, metavar=metavar, help=help, **how)

    def add_repeatable(self, usage: str, help: str, group: Any = None, **how: Any) -> None:
        self.add_value(usage, help, group, action="append", default=[], **how)

    def add_input(self, usage: str, help: str, **how: Any) -> None:
        """With a list as its default, it is repeatable."""
        self.add_value(usage, help, type=Path, action=Matching, **how)

    def add_selection(self) -> None:
        group = self.add_argument_group("selecting a build")
        self.add_repeatable("--variant NAME", "a variant, or a whole matrix; repeatable", group)
        self.add_repeatable("--config NAME", "apply a config; repeatable", group)
        help = "replace a setting, or append to it with KEY+=VALUE; repeatable"
        self.add_repeatable("--set KEY=VALUE", help, group)

    def add_paths(self) -> None:
        help = "a file or a directory (default: the newest wheel in dist/<selection>/)"
        self.add_input("paths PATH", help, nargs="*")
        self.add_selection()

    def add_json(self) -> None:
        self.add_switch("--json", "print the result as JSON")

    def add_limit(self) -> None:
        self.add_value("--limit SIZE", "the size limit (default: size_limit, or else 100M)")

    def add_timeout(self) -> None:
        help = "how long to wait for a server"
        self.add_value("--timeout SECONDS", help, type=seconds, default=120.0)

    def add_zenodo_server(self, flag: str) -> None:
        server, help = self.add_mutually_exclusive_group(), "use Zenodo's sandbox"
        self.add_value(f"{flag} URL", "another server than Zenodo itself", server, dest="zenodo")
        server.add_argument(
            "--sandbox", dest="zenodo", action="store_const", const=_SANDBOX, help=help
        )


def seconds(text: str) -> float:
    if not 0 < float(text) < 10**6:
        raise ValueError(text)
    return float(text)


def selection_of(options: Options) -> Selection:
    return Selection.of(options.variant, options.config, options.set)


def selections_of(options: Options, project: Project) -> list[Selection]:
    """One for each variant that is named, or that a named matrix makes."""
    named = dict.fromkeys(v for name in options.variant for v in project.variants_named(name))
    variants: list[str | None] = [*named] or [None]
    return [Selection(variant, tuple(options.config), tuple(options.set)) for variant in variants]


def artifacts_of(options: Options, *, with_sdists: bool = False) -> "list[Artifact]":
    from wheelkiln.audit.limits import Limit
    from wheelkiln.pipeline.artifacts import WHEELS, WHEELS_AND_SDISTS, artifacts

    given = Limit.given(getattr(options, "limit", None))
    selections = [Selection()]
    if "variant" in options:
        selections = (
            selections_of(options, load_project(options.root))
            if options.variant
            else [selection_of(options)]
        )
    endings = WHEELS_AND_SDISTS if with_sdists else WHEELS
    found = artifacts(options.root, options.paths, selections, endings)
    return [artifact._replace(given_limit=given) for artifact in found]


def baseline_of(options: Options) -> Path | None:
    from wheelkiln.pipeline.artifacts import WHEELS, files_in

    return files_in([options.baseline], WHEELS)[-1] if options.baseline else None
