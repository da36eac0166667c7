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

defaults:
  cxx_standard: 17

variants:
  cpu: {}
  cuda:
    uses: [opt, cuda]
    name_suffix: -cuda
    size_limit: 5M

zenodo:
  language: eng
