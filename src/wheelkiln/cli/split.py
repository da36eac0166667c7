"""The command `split`, which moves the bulk of a wheel into parts that it requires."""

from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.cli import tables
from wheelkiln.cli.options import Options, Parser, one_wheel_of
from wheelkiln.errors import Location
from wheelkiln.split.splitting import Request, split


def define_split(parser: Parser) -> None:
    """Add the arguments and the examples of `split` to its parser."""
    parser.add_input("wheel WHEEL", "anybody's wheel; it is never changed")
    parser.add_value(
        "-o --output DIR", "the directory for the wheel and its parts", type=Path, required=True
    )
    parser.add_value("--limit SIZE", "the most that each file may have (default: PyPI's 100M)")
    parser.add_json()
    parser.runs(_run_split, "split some.whl -o split", "split some.whl -o split --limit 60M")


def _run_split(options: Options) -> None:
    """Split the wheel that the command line names, and print the resulting files."""
    limit = sizes.PYPI_DEFAULT_LIMIT
    if options.limit is not None:
        limit = sizes.parse_size(options.limit, Location("--limit"))
    wheel = one_wheel_of(options, "split")
    size_before = wheel.stat().st_size
    results = {path: path.stat().st_size for path in split(wheel, options.output, Request(limit))}

    if options.json:
        wheels = [{"path": str(path), "bytes": size} for path, size in results.items()]
        console.result_json({"wheels": wheels, "bytes_before": size_before})
    elif size_before <= limit:
        (copy,) = results
        console.result(f"It fits as it is, with {sizes.exact(size_before)}. {copy} is a copy.")
    else:
        rows = [(str(path), f"{size:,}") for path, size in results.items()]
        tables.show(f"Splitting {wheel.name}", ("File", ">Bytes"), rows)
        console.result(f"It was {sizes.exact(size_before)}. Each is within {sizes.exact(limit)}.")
    if len(results) > 1:
        console.note("Upload them with `wheelkiln publish`, which sends the parts first.")
