"""`check` and `verify`."""

import argparse
from pathlib import Path

from wheelkiln import console
from wheelkiln.audit.check import require_no_errors, show
from wheelkiln.cli.options import (
    add_examples,
    add_json,
    add_limit,
    add_paths,
    artifacts_of,
    baseline_of,
)
from wheelkiln.pipeline.check import check
from wheelkiln.pipeline.verify import verify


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
    files, for_pypi = (
        artifacts_of(options, with_sdists=True),
        False if options.private_index else None,
    )
    findings = check(files, for_pypi=for_pypi, baseline=baseline_of(options))
    if options.json:
        console.result_json({"findings": [{"path": str(p), **f._asdict()} for p, f in findings]})
    else:
        show(findings)
        for path in (file.path for file in files if file.path not in dict(findings)):
            console.result(f"{path}: passed")
    require_no_errors(findings)


def _verify(options: argparse.Namespace) -> None:
    tested = {str(artifact.path): verify(artifact) for artifact in artifacts_of(options)}
    if options.json:
        console.result_json({"wheels": [{"path": p, "passed": tested[p]} for p in tested]})
    else:
        console.result("\n".join(f"{path}: verified" for path in tested))
