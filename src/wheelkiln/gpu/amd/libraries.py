"""The libraries that an installation of ROCm has. No wheel bundles them."""

_MATHEMATICS = ("blas", "blaslt", "fft", "rand", "solver", "sparse", "sparselt")
_STEMS = (
    *("amdhip64", "amd_comgr", "hsa-runtime64", "hiprtc*", "rccl", "MIOpen"),
    *("roctx64", "roctracer64"),
    *(f"{layer}{name}" for layer in ("hip", "roc") for name in _MATHEMATICS),
)
OF_ROCM = tuple(f"lib{stem}.so*" for stem in _STEMS)
