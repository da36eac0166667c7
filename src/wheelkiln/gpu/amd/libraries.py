"""The libraries that an installation of ROCm has. No wheel bundles them."""

_RUNTIME_AND_TOOLS = (
    "amdhip64",
    "amd_comgr",
    "hsa-runtime64",
    "hiprtc*",
    "rccl",
    "MIOpen",
    "roctx64",
    "roctracer64",
)
# Each of these exists twice, as in hipblas and rocblas.
_MATHEMATICS = ("blas", "blaslt", "fft", "rand", "solver", "sparse", "sparselt")
_STEMS = (
    *_RUNTIME_AND_TOOLS,
    *(f"hip{name}" for name in _MATHEMATICS),
    *(f"roc{name}" for name in _MATHEMATICS),
)
# Glob patterns for their file names.
ROCM_LIBRARY_PATTERNS = tuple(f"lib{stem}.so*" for stem in _STEMS)
