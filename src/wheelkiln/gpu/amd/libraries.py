"""The names of ROCm's libraries, for where no directory tells that a library is ROCm's.

That is so for a finished wheel, and for a ROCm that shares /usr or a conda prefix with others.
"""

_RUNTIME = ("amdhip64", "amd_comgr", "hsa-runtime64", "hsakmt", "hsa-amd-*", "hiprtc*", "rocm-*")
_TOOLS = ("amd_smi", "rocm_smi64", "rocprof*", "roctx64", "roctracer64")
_OTHERS = (
    "rccl",
    "rocshmem",
    "MIOpen",
    "migraphx*",
    "hiptensor",
    "rocalution*",
    "rocdecode",
    "rocjpeg",
)
# Each of these exists twice, as in hipblas and rocblas.
_MATHEMATICS = ("blas", "blaslt", "fft", "rand", "solver", "sparse", "sparselt")
_STEMS = (
    *_RUNTIME,
    *_TOOLS,
    *_OTHERS,
    *(f"hip{name}" for name in _MATHEMATICS),
    *(f"roc{name}" for name in _MATHEMATICS),
)
# Glob patterns for their file names.
ROCM_LIBRARY_PATTERNS = tuple(f"lib{stem}.so*" for stem in _STEMS)
