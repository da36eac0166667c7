description: Build CUDA kernels with nvcc, and host code with clang.
uses: [cuda]
host_compiler: clang
cuda:
  compiler: nvcc
