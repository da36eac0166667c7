description: Build CUDA kernels with clang.
uses: [cuda, tensorrt]
cuda:
  compiler: clang
  capabilities: [sm_60, sm_70, sm_80, sm_89, compute_90]
