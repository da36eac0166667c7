"""`zenodo write`, `zenodo check` and `zenodo deposit`."""

import argparse
from pathlib import Path

from wheelkiln import console
from wheelkiln.cli.options import add_examples, add_json, add_timeout, add_zenodo_server
from wheelkiln.zenodo import upkeep


def define_zenodo(parser: argparse.ArgumentParser) -> None:
    add_examples(parser, "zenodo write", "zenodo write --check", "zenodo check")
    actions = parser.add_subparsers(title="commands", required=True)
    for name, define, summary in (
        ("write", _define_write, "make .zenodo.json from the project's metadata"),
        ("check", _define_check, "say what Zenodo would refuse or mangle, offline"),
        ("deposit", _define_deposit, "put files into a Zenodo record, as a draft"),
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


def _define_deposit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="files or folders (default: dist/release-VERSION/)",
    )
    parser.add_argument("--publish", action="store_true", help="publish it, which cannot be undone")
    parser.add_argument(
        "--record", default="", metavar="NUMBER|new", help="instead of zenodo_record"
    )
    add_zenodo_server(parser, "--url")
    add_timeout(parser)
    add_json(parser)
    add_examples(
        parser, "zenodo deposit --sandbox", "zenodo deposit dist/cpu --record 1234 --publish"
    )
    parser.set_defaults(run=_deposit)


def _deposit(options: argparse.Namespace) -> None:
    from wheelkiln.release import deposit

    outcome = deposit.deposit_files(
        options.root,
        options.paths,
        options.zenodo,
        options.record,
        options.timeout,
        publish=options.publish,
    )
    if options.json:
        console.result_json(outcome._asdict())
    else:
        console.result(str(outcome))


def _write(options: argparse.Namespace) -> None:
    upkeep.write(options.root, check=options.check, force=options.force, as_json=options.json)


def _check(options: argparse.Namespace) -> None:
    upkeep.check(options.root, options.file, as_json=options.json)
