"""Reads what torch states nowhere but in its binaries: its pybind11 ABI and OpenMP runtime."""

import re
from pathlib import Path
from typing import NamedTuple

from wheelkiln.cache import Files, cached

# Modules share pybind11's table of types only if this name of it is the same in each. pybind11 2
# puts the very version of the compiler's ABI into it. pybind11 3 does not, and its name does not
# match.
_PYBIND11_TABLE = (
    rb"__pybind11_internals_v\d+"
    rb"(?P<COMPILER_TYPE>_[a-z]+)(?P<STDLIB>_lib[a-z]+)(?P<BUILD_ABI>_cxxabi\d+)__"
)


class TorchBinaries(NamedTuple):
    """What the binaries of one torch say."""

    pybind11_macros: dict[str, str]  # those that torch's own builder passes, as it does up to 2.8
    openmp_runtime: str  # the path of its libgomp, if it has one


def read(package: Path) -> TorchBinaries:
    """Return what the binaries of the torch in the directory `package` say."""
    python_library = package / "lib/libtorch_python.so"
    directories = (package / "lib", package.with_name("torch.libs"))

    def compute() -> tuple[TorchBinaries, Files]:
        runtimes = [path for directory in directories for path in directory.glob("libgomp*")]
        binaries = TorchBinaries(
            pybind11_macros=_pybind11_macros(python_library),
            openmp_runtime=str(min(runtimes)) if runtimes else "",
        )
        return binaries, [python_library, *directories]

    return TorchBinaries(*cached(("torch binaries", package), compute))


def _pybind11_macros(library: Path) -> dict[str, str]:
    """Return the macros under which any compiler names pybind11's table as this library does."""
    if not library.is_file():
        return {}
    match = re.search(_PYBIND11_TABLE, library.read_bytes())
    if not match:
        return {}
    return {f"PYBIND11_{name}": f'"{value.decode()}"' for name, value in match.groupdict().items()}
