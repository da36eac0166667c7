"""`zenodo write`, `zenodo check` and `zenodo deposit`."""

import argparse
from pathlib import Path
from typing import Any

from wheelkiln import console
from wheelkiln.cli.options import add_examples, add_json, add_timeout, add_zenodo_server
from wheelkiln.config.selection import Selection
from wheelkiln.errors import WheelkilnError
from wheelkiln.zenodo import upkeep
from wheelkiln.zenodo.committed import FILE
from wheelkiln.zenodo.findings import Finding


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
    from wheelkiln.pipeline.cell import load_cell
    from wheelkiln.release.deposit import deposit_files
    from wheelkiln.zenodo.depositor import Depositor

    cell = load_cell(options.root, Selection())
    zenodo = Depositor(cell.project, options.zenodo, options.record, options.timeout)
    outcome = deposit_files(cell, options.paths, zenodo, publish=options.publish)
    if options.json:
        console.result_json(outcome._asdict())
    else:
        console.result(str(outcome))


def _write(options: argparse.Namespace) -> None:
    update = upkeep.write(options.root, check=options.check, force=options.force)
    path, warnings = options.root / FILE, list(map(str, update.metadata.warnings))
    for warning in warnings:
        console.warn(warning)
    if options.json:
        state = {"ok": not update.refusal, "found": update.found.state, "written": update.written}
        content = {"differences": update.found.differences, "metadata": update.metadata.fields}
        console.result_json({"path": str(path), **state, **content, "warnings": warnings})
    elif not update.refusal:
        console.result(f"Wrote {path}" if update.written else f"{path} is up to date.")
    if update.refusal:
        raise update.refusal


def _check(options: argparse.Namespace) -> None:
    file, findings = upkeep.check(options.root, options.file)
    ok = all(finding.severity != "error" for finding in findings)
    if options.json:
        console.result_json({"ok": ok, "findings": list(map(_entry, findings))})
    for finding in () if options.json else findings:
        console.result(f"{finding.severity}: {finding.problem}")
    if not ok:
        raise WheelkilnError(f"Zenodo would refuse {file}, and not archive the release.")
    if not options.json:
        console.result(f"{file} has nothing that Zenodo is known to refuse.")


def _entry(finding: Finding) -> dict[str, Any]:
    message, location, hints = finding.problem
    return {
        "path": location and location.source,
        "line": location and location.line,
        "rule": finding.rule,
        "severity": finding.severity,
        "message": message,
        "mend": " ".join(hints),
    }
