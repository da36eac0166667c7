"""A command's parser, with the options that several commands share."""

import argparse
import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from wheelkiln.config import Project, Selection, load_project
from wheelkiln.errors import Located, Location

if TYPE_CHECKING:
    from wheelkiln.pipeline.artifacts import Artifact

Options = argparse.Namespace

_ZENODO_SANDBOX = "https://sandbox.zenodo.org"
_DEFAULT_TIMEOUT_SECONDS = 120.0
_MAX_TIMEOUT_SECONDS = 10**6


class _ExpandWildcards(argparse.Action):
    """This action stores the paths of files to read, with * and ? expanded.

    Windows' cmd and PowerShell leave that to the program.
    """

    def __call__(
        self, parser: argparse.ArgumentParser, options: Options, given: Any, flag: str | None = None
    ) -> None:
        """Add the files that match to the option's list, or store the one that it takes."""
        patterns = given if isinstance(given, list) else [given]
        paths = _expand_wildcards(patterns)
        takes_several = self.nargs or isinstance(self.default, list)
        if takes_several:
            earlier = getattr(options, self.dest) or []
            setattr(options, self.dest, [*earlier, *paths])
        elif len(paths) > 1:
            raise argparse.ArgumentError(self, f"{given} matches {len(paths)} files: name one")
        else:
            setattr(options, self.dest, paths[0])


def _expand_wildcards(patterns: Sequence[Path]) -> list[Path]:
    """Return the paths that patterns with * and ? match. A path that exists is taken literally.

    A pattern that matches nothing stays, to be reported as missing.
    """
    paths = []
    for pattern in patterns:
        matches = []
        if not os.path.lexists(pattern):
            with_literal_brackets = str(pattern).replace("[", "[[]")
            matches = [Path(match) for match in sorted(glob.glob(with_literal_brackets))]
        paths += matches or [pattern]
    return paths


class Parser(argparse.ArgumentParser):
    """This is one command's parser, with short ways to add the usual kinds of option.

    A method that takes a `group` adds the option to that group of the parser, if one is given.
    """

    def runs(self, run: Callable[[Options], int | None] | None, *examples: str) -> None:
        """Set the function that does the command, and the examples that end its help.

        Each example is a command line without its first word, `wheelkiln`.
        """
        self.set_defaults(run=run)
        lines = [f"  wheelkiln {example}" for example in examples]
        self.epilog = "\n".join(["examples:", *lines])
        self.formatter_class = argparse.RawDescriptionHelpFormatter

    def error(self, message: str) -> NoReturn:
        """Print a usage error and exit, with a hint if a LIST may have been typed with spaces."""
        if message.startswith("unrecognized arguments") and "LIST" in self.format_usage():
            message += "\n  A LIST is one argument, with commas: 8.0,9.0"
        super().error(message)

    def add_switch(self, flag: str, help: str, group: Any = None) -> None:
        """Add an option that takes no value, and is true if it is given."""
        (group or self).add_argument(flag, action="store_true", help=help)

    def add_value(self, usage: str, help: str, group: Any = None, **keywords: Any) -> None:
        """Add an argument that takes a value. `keywords` go to argparse's `add_argument`.

        `usage` is the flags and then the value's name, as in `-o --output DIR`.
        """
        *flags, metavar = usage.split()
        (group or self).add_argument(*flags, metavar=metavar, help=help, **keywords)

    def add_repeatable(self, usage: str, help: str, group: Any = None, **keywords: Any) -> None:
        """Add an option such as `--config NAME` that may be repeated, and so gives a list."""
        self.add_value(usage, help, group, action="append", default=[], **keywords)

    def add_input(self, usage: str, help: str, **keywords: Any) -> None:
        """Add an argument such as `--baseline WHEEL` that names files to read, wildcards allowed.

        With a list as its default, it is repeatable.
        """
        self.add_value(usage, help, type=Path, action=_ExpandWildcards, **keywords)

    def add_selection(self) -> None:
        """Add --variant, --config and --set, which together select a build."""
        group = self.add_argument_group("selecting a build")
        self.add_repeatable("--variant NAME", "a variant, or a whole matrix; repeatable", group)
        self.add_repeatable("--config NAME", "apply a config; repeatable", group)
        help = "replace a setting, or append to it with KEY+=VALUE; repeatable"
        self.add_repeatable("--set KEY=VALUE", help, group)

    def add_paths(self) -> None:
        """Add the paths of the files to work on, and the selection that finds them by default."""
        help = "a file or a directory (default: the newest wheel in dist/<selection>/)"
        self.add_input("paths PATH", help, nargs="*")
        self.add_selection()

    def add_json(self) -> None:
        self.add_switch("--json", "print the result as JSON")

    def add_limit(self) -> None:
        self.add_value("--limit SIZE", "the size limit (default: size_limit, or else 100M)")

    def add_allow(self) -> None:
        """Add --allow, whose items `options.allow` then holds with their location."""
        help = "let a finding pass, by its rule or its file; repeatable"
        self.add_repeatable("--allow RULE|FILE", help, type=_allowed_item)

    def add_timeout(self) -> None:
        help = "how long to wait for a server"
        self.add_value("--timeout SECONDS", help, type=seconds, default=_DEFAULT_TIMEOUT_SECONDS)

    def add_zenodo_server(self, flag: str) -> None:
        """Add `flag URL` and --sandbox, either of which puts a server's URL in `options.zenodo`."""
        group = self.add_mutually_exclusive_group()
        self.add_value(f"{flag} URL", "another server than Zenodo itself", group, dest="zenodo")
        group.add_argument(
            "--sandbox",
            dest="zenodo",
            action="store_const",
            const=_ZENODO_SANDBOX,
            help="use Zenodo's sandbox",
        )


def seconds(text: str) -> float:
    """Parse the value of --timeout. Raise ValueError unless it is positive and not absurdly long.

    argparse shows this function's name in its message: "invalid seconds value".
    """
    value = float(text)
    if not 0 < value < _MAX_TIMEOUT_SECONDS:
        raise ValueError(text)
    return value


def _allowed_item(text: str) -> Located:
    """Return a value of --allow, with that option as its location."""
    return Located(text, Location("--allow"))


def selection_of(options: Options) -> Selection:
    """Return the one build that the options select. Raise ConfigError if they name two variants."""
    return Selection.of(options.variant, options.config, options.set)


def selections_of(options: Options, project: Project) -> list[Selection]:
    """Return a selection for each variant that --variant names, or that a named matrix makes.

    With no --variant, there is one selection, which has none. All share --config and --set.
    """
    configs = tuple(options.config)
    sets = tuple(options.set)
    if not options.variant:
        return [Selection(None, configs, sets)]
    variants = []
    for name in options.variant:
        variants += project.variants_named(name)
    return [Selection(variant, configs, sets) for variant in dict.fromkeys(variants)]


def artifacts_of(options: Options, *, with_sdists: bool = False) -> "list[Artifact]":
    """Return the wheels that a command works on: those at its paths, or else the selected builds'.

    Each carries the size limit from --limit, if the command has that option and it was given.
    """
    from wheelkiln.audit.limits import Limit
    from wheelkiln.pipeline.artifacts import WHEELS, WHEELS_AND_SDISTS, artifacts

    given_limit = Limit.given(getattr(options, "limit", None))
    if "variant" not in options:  # This command has no options that select a build.
        selections = [Selection()]
    elif options.variant:
        selections = selections_of(options, load_project(options.root))
    else:
        selections = [selection_of(options)]
    suffixes = WHEELS_AND_SDISTS if with_sdists else WHEELS
    chosen = artifacts(options.root, options.paths, selections, suffixes)
    return [artifact._replace(given_limit=given_limit) for artifact in chosen]


def baseline_of(options: Options) -> Path | None:
    """Return the wheel that --baseline names, or None without that option.

    If it names a directory, return the wheel in it whose path sorts last.
    """
    from wheelkiln.pipeline.artifacts import WHEELS, files_in
    from wheelkiln.wheel.parts import without_parts

    if not options.baseline:
        return None
    return without_parts(files_in([options.baseline], WHEELS))[-1]
