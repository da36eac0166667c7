"""`zenodo write` and `zenodo check`."""

import argparse
from pathlib import Path

from wheelkiln.cli.options import add_examples, add_json
from wheelkiln.workflows import zenodo


def define_zenodo(parser: argparse.ArgumentParser) -> None:
    add_examples(parser, "zenodo write", "zenodo write --check", "zenodo check")
    actions = parser.add_subparsers(title="commands", required=True)
    for name, define, summary in (
        ("write", _define_write, "make .zenodo.json from the project's metadata"),
        ("check", _define_check, "say what Zenodo would refuse or mangle, offline"),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        define(actions.add_parser(name, help=summary, description=description, allow_abbrev=False))


def _define_write(parser: argparse.ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if it is missing or out of date"
    )
    mode.add_argument("--force", action="store_true", help="replace hand-made content too")
    add_json(parser)
    add_examples(parser, "zenodo write", "zenodo write --check", "zenodo write --force")
    parser.set_defaults(run=_write)


def _define_check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="the default is .zenodo.json"
    )
    add_json(parser)
    add_examples(parser, "zenodo check", "zenodo check ../other/.zenodo.json --json")
    parser.set_defaults(run=_check)


def _write(options: argparse.Namespace) -> None:
    zenodo.write(options.root, check=options.check, force=options.force, as_json=options.json)


def _check(options: argparse.Namespace) -> None:
    zenodo.check(options.root, options.file, as_json=options.json)
