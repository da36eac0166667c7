packages: [src/fastops]

libraries:
  kernels:
    sources: [csrc/cpu/*.cpp]
    include_dirs: [csrc/include]
    when:
      cuda:
        sources: [csrc/gpu/*.cu]
        defines: {WITH_CUDA: 1}

extensions:
  fastops._core:
    sources: [csrc/module.cpp]
    deps: [kernels]
    when:
      not cuda:
        forbid_deps: [cuda]
      with_tensorrt:
        deps: [tensorrt]
        defines: {WITH_TENSORRT: 1}

defaults:
  cxx_standard: 17
  manylinux: auto

variants:
  cpu: {}
  cuda:
    uses: [opt, cuda]
    name_suffix: -cuda
    size_limit: 5M
  tensorrt:
    uses: [with_tensorrt]
    name_suffix: -trt
    by_default: false

verify:
  command: [python, -m, doctest, "{project}/README.md"]

zenodo:
  language: eng
