packages: [causal_conv1d]
extensions:
  causal_conv1d_cuda:
    sources: [csrc/*.cpp, csrc/*.cu]
    include_dirs: [csrc]
    deps: [torch]
variants:
  gpu:
    uses: [opt, cuda]
    matrix: {torch.version: ["2.12", "2.13", "2.14"]}
    one_wheel: true
    cuda.capabilities: [sm_80, sm_90]
    cuda.copts:
      - -U__CUDA_NO_HALF_OPERATORS__
      - -U__CUDA_NO_HALF_CONVERSIONS__
      - -U__CUDA_NO_BFLOAT16_CONVERSIONS__
      - --expt-extended-lambda
      - --use_fast_math
      - -lineinfo
