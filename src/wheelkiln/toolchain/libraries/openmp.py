"""OpenMP, which comes with the compiler."""

from wheelkiln.toolchain.libraries.model import Dependency, KnownLibrary, including

OPENMP = KnownLibrary(
    "openmp",
    lambda _dep, _context: Dependency(copts=("-fopenmp",), linkopts=("-fopenmp",)),
    file_stem="g?omp|iomp5",
    usage=including(r"omp\.h|#\s*pragma\s+omp"),
)
