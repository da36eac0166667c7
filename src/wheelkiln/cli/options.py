"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from wheelkiln.config.selection import Selection

if TYPE_CHECKING:
    from wheelkiln.pipeline.artifacts import Artifact


def add_selection(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("selecting a build")
    group.add_argument(
        "--variant",
        action="append",
        default=[],
        metavar="NAME",
        help="a variant of wheelkiln.yaml",
    )
    group.add_argument(
        "--config", action="append", default=[], metavar="NAME", help="apply a config; repeatable"
    )
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="replace a setting, or append to it with KEY+=VALUE; repeatable",
    )


def add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="a file or a folder (default: the newest wheel in dist/<selection>/)",
    )
    add_selection(parser)


def selection_of(options: argparse.Namespace) -> Selection:
    return Selection.of(options.variant, options.config, options.set)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", metavar="SIZE", help="instead of the project's, or PyPI's 100M")


def artifacts_of(options: argparse.Namespace, *, with_sdists: bool = False) -> "list[Artifact]":
    from wheelkiln.audit.limits import Limit
    from wheelkiln.pipeline.artifacts import WHEELS, WHEELS_AND_SDISTS, artifacts

    given = Limit.given(getattr(options, "limit", None))
    selection = selection_of(options) if "variant" in options else Selection()
    endings = WHEELS_AND_SDISTS if with_sdists else WHEELS
    return [
        s._replace(given_limit=given)
        for s in artifacts(options.root, options.paths, selection, endings)
    ]


def baseline_of(options: argparse.Namespace) -> Path | None:
    from wheelkiln.pipeline.artifacts import WHEELS, files_in

    return files_in([options.baseline], WHEELS)[-1] if options.baseline else None


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=120.0,
        metavar="SECONDS",
        help="how long to wait for a server",
    )


def seconds(text: str) -> float:
    if not 0 < float(text) < 10**6:
        raise ValueError(text)
    return float(text)


def add_zenodo_server(parser: argparse.ArgumentParser, flag: str) -> None:
    server = parser.add_mutually_exclusive_group()
    server.add_argument(
        flag, dest="zenodo", metavar="URL", help="another server than Zenodo itself"
    )
    server.add_argument(
        "--sandbox",
        dest="zenodo",
        action="store_const",
        const="https://sandbox.zenodo.org",
        help="use Zenodo's sandbox",
    )


def add_examples(parser: argparse.ArgumentParser, *examples: str) -> None:
    parser.epilog = "\n  wheelkiln ".join(("examples:", *examples))
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
