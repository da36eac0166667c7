"""Defines the commands `check` and `verify`, and prints their results."""

from wheelkiln import console
from wheelkiln.audit.check import require_no_errors, show
from wheelkiln.cli.options import Options, Parser, artifacts_of, baseline_of
from wheelkiln.pipeline.check import check
from wheelkiln.verify import examine, require_verified


def define_check(parser: Parser) -> None:
    """Add the arguments and examples of `check` to its parser."""
    parser.add_paths()
    parser.add_limit()
    parser.add_switch("--private-index", "leave out the rules that only PyPI has")
    parser.add_input("--baseline OLD.whl", "an export removed since then is an error")
    parser.add_allow()
    parser.add_json()
    parser.runs(_run_check, "check dist/", "check new.whl --baseline old.whl --private-index")


def define_verify(parser: Parser) -> None:
    """Add the arguments and examples of `verify` to its parser."""
    parser.add_paths()
    parser.add_json()
    parser.runs(_run_verify, "verify --variant cuda", "verify some.whl")


def _run_check(options: Options) -> None:
    """Print the findings for each wheel and sdist, and fail if any is an error."""
    files = artifacts_of(options, with_sdists=True)
    # None leaves it to the project's release settings.
    for_pypi = False if options.private_index else None
    findings = check(files, for_pypi=for_pypi, baseline=baseline_of(options), allowed=options.allow)

    if options.json:
        entries = [{"path": str(path), **finding.as_json()} for path, finding in findings]
        console.result_json({"findings": entries})
    else:
        show(findings)
        paths_with_findings = {path for path, _finding in findings}
        for file in files:
            if file.path not in paths_with_findings:
                console.result(f"{file.path}: passed")
    require_no_errors(findings)


def _run_verify(options: Options) -> None:
    """Install and test each wheel in a new environment, print the results, and fail on an error."""
    results = examine(artifacts_of(options))

    if options.json:
        wheels = []
        for artifact, result in results:
            findings = [finding.as_json() for finding in result.findings]
            wheels.append(
                {"path": str(artifact.path), "passed": result.passed, "findings": findings}
            )
        console.result_json({"wheels": wheels})
    else:
        for artifact, result in results:
            if not result.errors:
                console.result(f"{artifact.path}: verified{result.reservation}")
    require_verified(results)
