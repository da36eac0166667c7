"""The command `split`, which moves the bulk of a wheel into parts that it requires."""

from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.cli import tables
from wheelkiln.cli.options import Options, Parser
from wheelkiln.errors import Location
from wheelkiln.pipeline.artifacts import WHEELS, files_in
from wheelkiln.split.splitting import split
from wheelkiln.wheel.parts import without_parts


def define_split(parser: Parser) -> None:
    """Add the arguments and the examples of `split` to its parser."""
    parser.add_input(
        "wheels WHEEL", "anybody's wheels, or a directory; they are never changed", nargs="+"
    )
    parser.add_value(
        "-o --output DIR", "the directory for the wheel and its parts", type=Path, required=True
    )
    parser.add_value("--limit SIZE", "the most that each file may have (default: PyPI's 100M)")
    parser.add_json()
    parser.runs(_run_split, "split some.whl -o split", "split wheelhouse -o split --limit 60M")


def _run_split(options: Options) -> None:
    """Split the wheels that the command line names, and print the resulting files."""
    limit = sizes.PYPI_DEFAULT_LIMIT
    if options.limit is not None:
        limit = sizes.parse_size(options.limit, Location("--limit"))
    wheels = without_parts(files_in(options.wheels, WHEELS))
    size_before = sum(wheel.stat().st_size for wheel in wheels)
    results = {path: path.stat().st_size for path in split(wheels, options.output, limit)}

    if options.json:
        entries = [{"path": str(path), "bytes": size} for path, size in results.items()]
        console.result_json({"wheels": entries, "bytes_before": size_before})
    elif len(results) == 1 and size_before <= limit:
        (copy,) = results
        console.result(f"It fits as it is, with {sizes.exact(size_before)}. {copy} is a copy.")
    else:
        rows = [(str(path), f"{size:,}") for path, size in results.items()]
        tables.show("Splitting", ("File", ">Bytes"), rows)
        subject = "It was" if len(wheels) == 1 else "They were"
        console.result(
            f"{subject} {sizes.exact(size_before)}. Each is within {sizes.exact(limit)}."
        )
    if len(results) > len(wheels):
        console.note("Upload them with `wheelkiln publish`, which sends the parts first.")
