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
  free_threaded: true

pythons: ["3.11", "3.12", "3.13", "3.14t"]

variants:
  cpu: {}
  cuda:
    uses: [opt, cuda]
    name_suffix: -cuda
    size_limit: 5M
  gpu:
    uses: [opt, cuda]
    matrix:
      cuda.version: ["12.9", "13.0"]
    local_version: "cu{cuda}"
    size_limit: 5M
    by_default: false
  tensorrt:
    uses: [with_tensorrt]
    name_suffix: -trt
    by_default: false

verify:
  command: [python, -m, doctest, "{project}/README.md"]

release:
  static_index: {folder: dist/index}  # for gpu, since PyPI takes no local versions

zenodo:
  language: eng
