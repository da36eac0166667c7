"""`check` and `verify`."""

from wheelkiln import console
from wheelkiln.audit.check import require_no_errors, show
from wheelkiln.cli.options import Options, Parser, artifacts_of, baseline_of
from wheelkiln.pipeline.check import check
from wheelkiln.verify import examine, require_verified


def define_check(parser: Parser) -> None:
    parser.add_paths()
    parser.add_limit()
    parser.add_switch("--private-index", "leave out the rules that only PyPI has")
    parser.add_input("--baseline OLD.whl", "an export removed since then is an error")
    parser.add_json()
    parser.runs(_check, "check dist/", "check new.whl --baseline old.whl --private-index")


def define_verify(parser: Parser) -> None:
    parser.add_paths()
    parser.add_json()
    parser.runs(_verify, "verify --variant cuda", "verify some.whl")


def _check(options: Options) -> None:
    files = artifacts_of(options, with_sdists=True)
    for_pypi = False if options.private_index else None
    findings = check(files, for_pypi=for_pypi, baseline=baseline_of(options))
    if options.json:
        console.result_json({"findings": [{"path": str(p), **f._asdict()} for p, f in findings]})
    else:
        show(findings)
        for path in (file.path for file in files if file.path not in dict(findings)):
            console.result(f"{path}: passed")
    require_no_errors(findings)


def _verify(options: Options) -> None:
    results = [(artifact, examine(artifact, tells_age=True)) for artifact in artifacts_of(options)]
    if options.json:
        wheels = [
            {"path": str(a.path), "passed": e.passed, "findings": [f._asdict() for f in e.findings]}
            for a, e in results
        ]
        console.result_json({"wheels": wheels})
    else:
        for artifact, examined in (result for result in results if not result[1].errors):
            console.result(f"{artifact.path}: verified{examined.reservation}")
    require_verified(results)
