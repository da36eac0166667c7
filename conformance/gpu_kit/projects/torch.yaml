# One wheel for two real releases of torch. PyPI has both for CUDA 13.
extensions:
  kit._core:
    sources: [csrc/*.cpp, csrc/*.cu]
    defines: {WITH_REAL_TORCH: 1}
    deps: [torch, cudart]
variants:
  torch:
    uses: [kit]
    mode: fastbuild
    strip: on
    matrix: {torch.version: ["2.11", "2.13"]}
    one_wheel: true
