"""This module defines the command `index`, which adds files to a static package index."""

from pathlib import Path

from wheelkiln import console
from wheelkiln.cli.options import Options, Parser
from wheelkiln.config import load_project
from wheelkiln.errors import ConfigError, Location
from wheelkiln.index.static.directory import extend
from wheelkiln.pipeline.artifacts import WHEELS_AND_SDISTS
from wheelkiln.release.gate import Gate
from wheelkiln.release.indexing import directory_url, read_candidates
from wheelkiln.release.manifest import released_files
from wheelkiln.wheel.parts import with_parts


def define_index(parser: Parser) -> None:
    """Add the arguments and examples of `wheelkiln index` to its parser."""
    parser.add_input("paths PATH", "a wheel, an sdist or a directory", nargs="+")
    parser.add_value("-o --output DIR", "the index's directory", type=Path, required=True)
    parser.add_value("--base-url URL", "link to the files there, and do not copy them", default="")
    parser.add_switch(
        "--with-metadata",
        "with --base-url: write NAME.whl.metadata beside each wheel, to be served with it",
    )
    parser.add_value(
        "--url URL", "where the index is served, for the commands on its front page", default=""
    )
    parser.add_allow()
    parser.add_switch("--dry-run", "compare, and write nothing")
    parser.add_json()
    parser.runs(
        _run_index,
        "index dist/release-1.0 -o site",
        "index wheelhouse -o site --base-url https://example.org/releases/v1.0",
    )


def _run_index(options: Options) -> None:
    """Add wheels and sdists to a static index, and print for each whether it was new."""
    if options.output.is_file():
        raise ConfigError(f"-o {options.output} is a file.", "Name a directory.")
    paths = with_parts(released_files(options.paths, WHEELS_AND_SDISTS))
    base_url = directory_url(options.base_url, Location("--base-url"))
    index_url = directory_url(options.url, Location("--url"))
    candidates = read_candidates(paths, base_url, with_metadata=options.with_metadata)
    gate = Gate.of(load_project(options.root), options.allow)
    gate.require_passing(gate.identify(paths), for_pypi=False)
    states = extend(options.output, candidates, index_url, dry_run=options.dry_run)
    if options.json:
        files = [{"path": str(path), "state": state} for path, state in states.items()]
        console.result_json({"folder": str(options.output), "files": files})
    else:
        lines = [console.printable(f"{path.name}: {state}") for path, state in states.items()]
        console.result("\n".join(lines))
