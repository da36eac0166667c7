"""The command `shrink`, which makes a smaller wheel with no rebuild."""

from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.cli import tables
from wheelkiln.cli.changes import change_entries, change_lines, embedded_lines, words_of
from wheelkiln.cli.options import Options, Parser
from wheelkiln.errors import ConfigError, Location, listing
from wheelkiln.gpu.nvidia import drivers
from wheelkiln.pipeline.artifacts import WHEELS, files_in
from wheelkiln.shrink.shrinking import RECOMPRESS, Request, Shrunk, shrink
from wheelkiln.wheel.parts import without_parts

_NEVER_RUN = (
    "GPU code that shrink has edited was never run on a GPU by wheelkiln's tests."
    " Run your own tests on one before you release this wheel."
)


def define_shrink(parser: Parser) -> None:
    """Add the arguments and the examples of `shrink` to its parser."""
    parser.add_input("wheel WHEEL", "anybody's wheel; it is never changed")
    parser.add_value(
        "-o --output DIR", "the directory for the smaller one", type=Path, required=True
    )
    parser.add_value("--limit SIZE", "stop at the first step that fits, and fail if none does")
    parser.add_repeatable("--drop LIST", "remove this GPU code, such as sm_50,ptx_120")
    parser.add_repeatable("--keep LIST", "keep what these GPUs run; without --drop, only that")
    parser.add_switch(
        "--recompress", f"store GPU code with zstd, which needs driver {drivers.FOR_ZSTD} or later"
    )
    parser.add_json()
    parser.runs(
        _run_shrink,
        "shrink some.whl -o shrunk --limit 100M --recompress",
        "shrink some.whl -o shrunk --drop sm_50,sm_60",
    )


def _run_shrink(options: Options) -> None:
    """Shrink the wheel that the command line names, and print what came of it."""
    request = _read_request(options)
    wheels = without_parts(files_in([options.wheel], WHEELS))
    if len(wheels) > 1:
        choices = ", ".join(str(wheel) for wheel in wheels)
        message = f"shrink takes one wheel, and was given {len(wheels)}."
        raise ConfigError(message, f"Choose from: {choices}.")
    result = shrink(wheels[0], options.output, request)
    if options.json:
        console.result_json(_result_as_json(result))
    else:
        _print_result(result)
    _print_caveats(request, result)


def _read_request(options: Options) -> Request:
    """Return the limit and the steps that the command line asks for."""
    limit = None
    if options.limit is not None:
        limit = sizes.parse_size(options.limit, Location("--limit"))
    return Request(
        limit=limit,
        drop=words_of(options.drop, "--drop"),
        keep=words_of(options.keep, "--keep"),
        recompress=options.recompress,
    )


def _result_as_json(result: Shrunk) -> dict[str, object]:
    """Return the object that `shrink --json` prints."""
    return {
        "path": str(result.after.path),
        "bytes_before": result.before.size,
        "bytes": result.after.size,
        "steps": [{"name": name, "saved": saved} for name, saved in result.savings.items()],
        **change_entries(result.changes),
        "oldest_driver": result.after.oldest_driver,
    }


def _print_result(result: Shrunk) -> None:
    """Print what each step saved, the new size, and the GPUs on which the wheel runs worse."""
    before = result.before
    after = result.after
    if not result.savings:
        console.result(f"It fits as it is, with {sizes.exact(after.size)}. {after.path} is a copy.")
        return
    rows = []
    for step, saved in result.savings.items():
        share = saved / before.size
        rows.append((step, f"{saved:,}", f"{share:.1%}"))
    tables.show(f"Shrinking {before.path.name}", ("Step", ">Bytes saved", ">Share"), rows)
    console.result(f"{after.path} is {sizes.exact(after.size)}, from {sizes.exact(before.size)}.")
    if before.libraries:
        console.result("\n".join(change_lines(before, result.changes)))


def _print_caveats(request: Request, result: Shrunk) -> None:
    """Say which steps were left out, and what to know before releasing the shrunk wheel."""
    if not result.savings:
        console.note("No step was taken. Leave out --limit to take every step.")
        return
    unneeded = [step for step in request.steps if step not in result.savings]
    if unneeded:
        console.note(f"It fits without {listing(unneeded)}. Leave out --limit to take every step.")
    # Code whose size is an estimate shares a compressed stream, from which it cannot be cut.
    not_dropped = [label for label in result.after.registered.estimated if label in result.unwanted]
    if not_dropped:
        console.warn(
            f"Compressed bundles still have {listing(not_dropped)}."
            " To remove that code, build again with fewer rocm.targets."
        )
    if request.drop or request.keep or request.recompress:
        for line in embedded_lines(result.after):
            console.note(line)
    if result.savings.get(RECOMPRESS):
        _warn_of_driver_for_zstd(result)
    if result.has_edited_gpu_code:
        console.warn(_NEVER_RUN)
    console.note("Signatures, attestations and hashes of the old wheel do not apply to this one.")


def _warn_of_driver_for_zstd(result: Shrunk) -> None:
    """Warn that zstd needs a recent driver, and say so if the original ran on an older one."""
    message = f"GPU code in zstd needs driver {drivers.FOR_ZSTD} or later."
    old_driver = result.before.oldest_driver
    new_driver = result.after.oldest_driver
    if old_driver and old_driver != new_driver:
        message += f" The wheel now needs {new_driver}, and needed {old_driver}."
    console.warn(message)
