"""Refuses binaries that link, but that disagree with the framework whose process they will share.

The binaries are read, so it does not matter which source, flag or prebuilt file is the cause.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from wheelkiln.binary import stringabi
from wheelkiln.cache import Files, cached
from wheelkiln.errors import ConfigError, Problems, listing
from wheelkiln.planner.plan import Plan
from wheelkiln.runner.symbolchecks import read_exports
from wheelkiln.toolchain.libraries.model import FrameworkAbi

if TYPE_CHECKING:
    from wheelkiln.binary.model import Import

_MOST_SYMBOLS_SHOWN = 5


def require_frameworks_abis(plan: Plan) -> None:
    """Raise if a binary has another string ABI than a framework, or needs a newer OpenMP."""
    binaries = {member: plan.root / path for member, path in plan.binaries.items()}
    for framework in plan.framework_abis:
        key = ("framework abi", binaries, framework)
        problems = Problems()
        for lines in cached(key, partial(_find_disagreements, binaries, framework)):
            problems.add(*lines, at=framework.location)
        if problems.found:
            raise ConfigError.of(problems.found)


def _find_disagreements(
    binaries: dict[str, Path], framework: FrameworkAbi
) -> tuple[list[list[str]], Files]:
    """Return a message with its hints for each way in which a binary disagrees with a framework.

    The second result, for `cached`, is the files that the answer follows from.
    """
    imports, own_exports = _read_symbols(binaries)
    found = _describe_string_abis(imports, own_exports, framework)
    files: list[str | Path] = [*binaries.values(), *framework.libraries]
    if framework.openmp_runtime:
        found += _describe_newer_openmp(imports, framework)
        files.append(framework.openmp_runtime)
    return found, files


def _read_symbols(binaries: dict[str, Path]) -> tuple[dict[str, list["Import"]], set[str]]:
    """Return the symbols that each binary must get, by member, and all that any of them exports."""
    from wheelkiln.binary import formats

    imports = {}
    exports: set[str] = set()
    for member, path in binaries.items():
        with path.open("rb") as file:
            file_format = formats.format_of(member, file.read(formats.HEAD_BYTES))
            binary = formats.read_binary(file, file_format)
        if binary:  # A library's checksum file is none.
            imports[member] = [symbol for symbol in binary.imports if not symbol.is_weak]
            exports.update(binary.exports)
    return imports, exports


def _describe_string_abis(
    imports: dict[str, list["Import"]], own_exports: set[str], framework: FrameworkAbi
) -> list[list[str]]:
    """Describe each binary that uses a function which the framework has only in the other ABI."""
    from wheelkiln.binary.demangling import demangled

    other_abi = stringabi.OtherAbi(read_exports(framework.libraries))
    found = []
    for member, symbols in imports.items():
        names = sorted({symbol.name for symbol in symbols} - own_exports)
        abis = {name: other_abi.defining(name) for name in names}
        lacking = [name for name in names if abis[name]]
        if not lacking:
            continue
        found.append(
            [
                f"{member} has code that was not compiled with {stringabi.MACRO}="
                f"{abis[lacking[0]]}, as {framework.title} was. It would not find:",
                *map(demangled, lacking[:_MOST_SYMBOLS_SHOWN]),
                "Remove that macro from its sources, its CMake project and the compiler's wrapper,"
                " or compile its prebuilt files again.",
            ]
        )
    return found


def _describe_newer_openmp(
    imports: dict[str, list["Import"]], framework: FrameworkAbi
) -> list[list[str]]:
    """Describe each binary that calls a function of libgomp which the framework's copy lacks.

    Bundling a newer copy is no way out. The framework loads its own for the whole process, so only
    such a call would reach the newer one, which knows nothing of the threads that are running.
    """
    runtime = read_exports([framework.openmp_runtime])
    found = []
    for member, symbols in imports.items():
        lacking = sorted(_from_libgomp(symbols) - runtime)
        if lacking:
            found.append(
                [
                    f"{member} calls {listing(lacking[:_MOST_SYMBOLS_SHOWN])}, which the OpenMP"
                    f" runtime of {framework.title} lacks.",
                    "Build against a later release, or do without that part of OpenMP.",
                    "For a loop with schedule(runtime), write schedule(monotonic: runtime).",
                ]
            )
    return found


def _from_libgomp(symbols: Sequence["Import"]) -> set[str]:
    return {symbol.name for symbol in symbols if symbol.library.startswith("libgomp")}
