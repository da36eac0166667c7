"""`check` and `verify`."""

import argparse
from pathlib import Path

from wheelkiln import console
from wheelkiln.cli.options import (
    add_examples,
    add_json,
    add_limit,
    add_paths,
    artifacts_of,
)
from wheelkiln.pipeline.artifacts import WHEELS, files_in


def define_check(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_limit(parser)
    parser.add_argument(
        "--private-index", action="store_true", help="leave out the rules that only PyPI has"
    )
    parser.add_argument(
        "--baseline", type=Path, metavar="OLD.whl", help="an export removed since then is an error"
    )
    add_json(parser)
    add_examples(parser, "check dist/", "check new.whl --baseline old.whl --private-index")
    parser.set_defaults(run=_check)


def define_verify(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_json(parser)
    add_examples(parser, "verify --variant cuda", "verify some.whl")
    parser.set_defaults(run=_verify)


def _check(options: argparse.Namespace) -> None:
    from wheelkiln.pipeline import check

    found = artifacts_of(options, with_sdists=True)
    baseline = files_in([options.baseline], WHEELS)[-1] if options.baseline else None
    is_for_pypi = False if options.private_index else None
    findings = check.check(found, for_pypi=is_for_pypi, baseline=baseline)
    if options.json:
        console.result_json({"findings": [{"path": str(p), **f._asdict()} for p, f in findings]})
    else:
        check.show(findings)
        for path in (s.path for s in found if all(path != s.path for path, _ in findings)):
            console.result(f"{path}: passed")
    check.require_no_errors(findings)


def _verify(options: argparse.Namespace) -> None:
    from wheelkiln.pipeline.verify import verify

    found = artifacts_of(options)
    tested = {str(artifact.path): verify(artifact) for artifact in found}
    if options.json:
        console.result_json(
            {"wheels": [{"path": p, "passed": tests} for p, tests in tested.items()]}
        )
    else:
        console.result("\n".join(f"{path}: verified" for path in tested))
