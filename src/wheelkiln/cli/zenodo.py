"""`zenodo write`, `zenodo check` and `zenodo deposit`."""

from pathlib import Path
from typing import Any

from wheelkiln import console
from wheelkiln.cli.options import Options, Parser
from wheelkiln.config import Selection
from wheelkiln.errors import WheelkilnError
from wheelkiln.zenodo import upkeep
from wheelkiln.zenodo.committed import FILE
from wheelkiln.zenodo.findings import Finding


def define_zenodo(parser: Parser) -> None:
    parser.runs(None, "zenodo write", "zenodo write --check", "zenodo check")
    actions = parser.add_subparsers(title="commands", required=True)
    for name, define, summary in (
        ("write", _define_write, "make .zenodo.json from the project's metadata"),
        ("check", _define_check, "say what Zenodo would refuse or mangle, offline"),
        ("deposit", _define_deposit, "put files into a Zenodo record, as a draft"),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        define(actions.add_parser(name, help=summary, description=description, allow_abbrev=False))


def _define_write(parser: Parser) -> None:
    mode = parser.add_mutually_exclusive_group()
    parser.add_switch("--check", "write nothing; exit 1 if it is missing or out of date", mode)
    parser.add_switch("--force", "replace hand-made content too", mode)
    parser.add_json()
    parser.runs(_write, "zenodo write", "zenodo write --check", "zenodo write --force")


def _define_check(parser: Parser) -> None:
    parser.add_value("file FILE", "the default is .zenodo.json", nargs="?", type=Path)
    parser.add_json()
    parser.runs(_check, "zenodo check", "zenodo check ../other/.zenodo.json --json")


def _define_deposit(parser: Parser) -> None:
    parser.add_input(
        "paths PATH", "files or directories (default: dist/release-VERSION/)", nargs="*"
    )
    parser.add_switch("--publish", "publish it, which cannot be undone")
    parser.add_value("--record NUMBER|new", "the record to add a version to", default="")
    parser.add_zenodo_server("--url")
    parser.add_timeout()
    parser.add_json()
    parser.runs(
        _deposit, "zenodo deposit --sandbox", "zenodo deposit dist/cpu --record 1234 --publish"
    )


def _deposit(options: Options) -> None:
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
    if outcome.from_github:
        hint = "For a separate record with these files: wheelkiln zenodo deposit --record new"
        raise WheelkilnError("The files were not deposited.", hint)


def _write(options: Options) -> None:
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


def _check(options: Options) -> None:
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
