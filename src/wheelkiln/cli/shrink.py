"""`shrink`: a smaller wheel with no rebuild."""

from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.cli import tables
from wheelkiln.cli.changes import change_entries, change_lines, words_of
from wheelkiln.cli.options import Options, Parser
from wheelkiln.errors import ConfigError, Location, listing
from wheelkiln.gpu.nvidia import drivers
from wheelkiln.pipeline.artifacts import WHEELS, files_in
from wheelkiln.shrink.shrinking import RECOMPRESS, Request, Shrunk, shrink

_NEVER_RUN = (
    "GPU code that shrink has edited was never run on a GPU by wheelkiln's tests."
    " Run your own tests on one before you release this wheel."
)


def define_shrink(parser: Parser) -> None:
    parser.add_input("wheel WHEEL", "anybody's wheel; it is never changed")
    parser.add_value(
        "-o --output DIR", "the directory for the smaller one", type=Path, required=True
    )
    parser.add_value("--limit SIZE", "stop at the first step that fits, and fail if none does")
    parser.add_repeatable("--drop LIST", "remove this GPU code, such as sm_50,ptx_120")
    parser.add_repeatable("--keep LIST", "keep what these GPUs run; without --drop, only that")
    help = f"store GPU code with zstd, which needs driver {drivers.FOR_ZSTD} or later"
    parser.add_switch("--recompress", help)
    parser.add_json()
    parser.runs(
        _shrink,
        "shrink some.whl -o shrunk --limit 100M --recompress",
        "shrink some.whl -o shrunk --drop sm_50,sm_60",
    )


def _shrink(options: Options) -> None:
    limit = None if options.limit is None else sizes.parse_size(options.limit, Location("--limit"))
    drop, keep = words_of(options.drop, "--drop"), words_of(options.keep, "--keep")
    path, *others = files_in([options.wheel], WHEELS)
    if others:
        hint = f"Choose from: {', '.join(map(str, (path, *others)))}."
        raise ConfigError(f"shrink takes one wheel, and was given {len(others) + 1}.", hint)
    request = Request(limit, drop, keep, options.recompress)
    result = shrink(path, options.output, request)
    if options.json:
        console.result_json(_entry(result))
    else:
        _show(result)
    _caution(request, result)


def _entry(result: Shrunk) -> dict[str, object]:
    return {
        "path": str(result.after.path),
        "bytes_before": result.before.size,
        "bytes": result.after.size,
        "steps": [{"name": name, "saved": saved} for name, saved in result.savings.items()],
        **change_entries(result.changes),
        "oldest_driver": result.after.oldest_driver,
    }


def _show(result: Shrunk) -> None:
    before, after, savings, changes, _ = result
    if not savings:
        console.result(f"It fits as it is, with {sizes.exact(after.size)}. {after.path} is a copy.")
        return
    rows = ((step, f"{saved:,}", f"{saved / before.size:.1%}") for step, saved in savings.items())
    tables.show(f"Shrinking {before.path.name}", ("Step", ">Bytes saved", ">Share"), rows)
    console.result(f"{after.path} is {sizes.exact(after.size)}, from {sizes.exact(before.size)}.")
    if before.libraries:
        console.result("\n".join(change_lines(before, changes)))


def _caution(request: Request, result: Shrunk) -> None:
    if not result.savings:
        console.note("No step was taken. Leave out --limit to take every step.")
        return
    if unneeded := [step for step in request.steps if step not in result.savings]:
        console.note(f"It fits without {listing(unneeded)}. Leave out --limit to take every step.")
    if uneditable := [code for code in result.after.estimated if code in result.unwanted]:
        console.warn(
            f"Compressed bundles still have {listing(uneditable)}."
            " To remove that code, build again with fewer rocm.targets."
        )
    if result.savings.get(RECOMPRESS):
        old, new = result.before.oldest_driver, result.after.oldest_driver
        change = f"The wheel now needs {new}, and needed {old}." if old and old != new else ""
        console.warn(f"GPU code in zstd needs driver {drivers.FOR_ZSTD} or later. {change}".strip())
    if result.has_edited_gpu_code:
        console.warn(_NEVER_RUN)
    console.note("Signatures, attestations and hashes of the old wheel do not apply to this one.")
