description: Build CUDA kernels.
cuda:
  enable: on
