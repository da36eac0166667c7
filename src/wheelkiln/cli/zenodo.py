"""This module defines the commands `zenodo write`, `zenodo check` and `zenodo deposit`."""

from pathlib import Path
from typing import Any

from wheelkiln import console
from wheelkiln.cli.options import Options, Parser
from wheelkiln.config import Selection
from wheelkiln.errors import WheelkilnError
from wheelkiln.zenodo import sync
from wheelkiln.zenodo.committed import FILE_NAME
from wheelkiln.zenodo.findings import Finding


def define_zenodo(parser: Parser) -> None:
    """Add the subcommands of `wheelkiln zenodo` to its parser."""
    parser.runs(None, "zenodo write", "zenodo write --check", "zenodo check")
    subparsers = parser.add_subparsers(title="commands", required=True)
    for name, define_arguments, summary in (
        ("write", _define_write, "make .zenodo.json from the project's metadata"),
        ("check", _define_check, "say what Zenodo would refuse or mangle, offline"),
        ("deposit", _define_deposit, "put files into a Zenodo record, as a draft"),
    ):
        # Not str.capitalize, which would put "Zenodo" in lower case.
        sentence = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(
            name, help=summary, description=sentence, allow_abbrev=False
        )
        define_arguments(subparser)


def _define_write(parser: Parser) -> None:
    """Add the arguments and examples of `zenodo write`."""
    mode = parser.add_mutually_exclusive_group()
    parser.add_switch("--check", "write nothing; exit 1 if it is missing or out of date", mode)
    parser.add_switch("--force", "replace hand-made content too", mode)
    parser.add_json()
    parser.runs(_run_write, "zenodo write", "zenodo write --check", "zenodo write --force")


def _define_check(parser: Parser) -> None:
    """Add the arguments and examples of `zenodo check`."""
    parser.add_value("file FILE", "the default is .zenodo.json", nargs="?", type=Path)
    parser.add_json()
    parser.runs(_run_check, "zenodo check", "zenodo check ../other/.zenodo.json --json")


def _define_deposit(parser: Parser) -> None:
    """Add the arguments and examples of `zenodo deposit`."""
    parser.add_input(
        "paths PATH", "files or directories (default: dist/release-VERSION/)", nargs="*"
    )
    parser.add_switch("--publish", "publish it, which cannot be undone")
    parser.add_value("--record ID|new", "the record to add a version to", default="")
    parser.add_value("--formerly NAME", "the project's earlier name in that record", default="")
    parser.add_allow()
    parser.add_zenodo_server("--url")
    parser.add_timeout()
    parser.add_json()
    parser.runs(
        _run_deposit, "zenodo deposit --sandbox", "zenodo deposit dist/cpu --record 1234 --publish"
    )


def _run_write(options: Options) -> None:
    """Bring .zenodo.json up to date and print the result. Fail if it is left out of date."""
    result = sync.sync_file(options.root, check_only=options.check, force=options.force)
    path = options.root / FILE_NAME
    warnings = [str(warning) for warning in result.metadata.warnings]
    for warning in warnings:
        console.warn(warning)

    if options.json:
        report = {
            "path": str(path),
            "ok": result.error is None,
            "found": result.comparison.state,
            "written": result.was_written,
            "differences": result.comparison.differences,
            "metadata": result.metadata.fields,
            "warnings": warnings,
        }
        console.result_json(report)
    elif result.was_written:
        console.result(f"Wrote {path}")
    elif result.error is None:
        console.result(f"{path} is up to date.")
    if result.error is not None:
        raise result.error


def _run_check(options: Options) -> None:
    """Print the errors and warnings for a .zenodo.json. Fail if Zenodo would refuse it."""
    result = sync.check_path(options.root, options.file)
    is_acceptable = all(finding.severity != "error" for finding in result.findings)
    if options.json:
        findings = [_finding_to_json(finding) for finding in result.findings]
        console.result_json({"ok": is_acceptable, "findings": findings})
    else:
        for finding in result.findings:
            console.result(f"{finding.severity}: {finding.problem}")
        if is_acceptable:
            console.result(f"{result.path} has nothing that Zenodo is known to refuse.")
    if not is_acceptable:
        raise WheelkilnError(f"Zenodo would refuse {result.path}, and not archive the release.")


def _finding_to_json(finding: Finding) -> dict[str, Any]:
    """Return a finding as `zenodo check --json` prints it."""
    location = finding.problem.location
    return {
        "path": location.source if location else None,
        "line": location.line if location else None,
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.problem.message,
        "mend": " ".join(finding.problem.hints),
    }


def _run_deposit(options: Options) -> None:
    """Deposit files and print the record. Fail if GitHub's archive of the version is in the way."""
    from wheelkiln.pipeline.cell import load_cell
    from wheelkiln.release.deposit import deposit_files
    from wheelkiln.release.gate import Gate
    from wheelkiln.zenodo.depositor import Depositor

    cell = load_cell(options.root, Selection())
    depositor = Depositor(
        cell.project, options.zenodo, options.record, options.timeout, options.formerly
    )
    gate = Gate.of(cell.project, options.allow)
    outcome = deposit_files(cell, options.paths, gate, depositor, publish=options.publish)
    if options.json:
        console.result_json(outcome._asdict())
    else:
        console.result(str(outcome))
    if outcome.from_github:
        hint = "For a separate record with these files: wheelkiln zenodo deposit --record new"
        raise WheelkilnError("The files were not deposited.", hint)
