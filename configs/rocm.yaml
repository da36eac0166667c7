description: Build HIP kernels for AMD GPUs.
rocm:
  enable: on
