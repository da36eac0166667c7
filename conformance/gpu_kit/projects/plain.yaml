# An extension with three translation units of GPU code.
extensions:
  kit._core:
    sources: [csrc/module.cpp, csrc/host.cpp, csrc/*.cu]
    deps: [cudart]
defaults:
  uses: [kit]
variants:
  # These two keep their symbols and are deflated lightly, which leaves work for `shrink`.
  nvcc:
    local_version: nvcc
    cuda.capabilities: [sm_75, sm_80, sm_90, sm_120, ptx_80]
    strip: off
    compression: fast
  nvcc12:
    local_version: nvcc12
    toolchain: cuda-12.9
    strip: off
    compression: fast
  clang:
    local_version: clang
    cuda.compiler: clang
    cuda.capabilities: [sm_80, compute_90]
  clang12:
    local_version: clang12
    toolchain: cuda-12.9
    cuda.compiler: clang
    cuda.capabilities: [compute_90]
  ptx:
    local_version: ptx
    cuda.capabilities: [ptx_75]
  clang-ptx:
    local_version: clang.ptx
    cuda.compiler: clang
    cuda.capabilities: [compute_75]
  older:
    local_version: older
    cuda.capabilities: [sm_80]
  newer:
    local_version: newer
    cuda.capabilities: [compute_120]
  specific:
    local_version: specific
    cuda.capabilities: [sm_90a, sm_100f]
    cuda.compress: size
  rdc:
    local_version: rdc
    cuda.separable: true
  rdc-older:
    local_version: rdc.older
    cuda.separable: true
    cuda.capabilities: [compute_75]
