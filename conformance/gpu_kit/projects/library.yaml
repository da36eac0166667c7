# The kernels lie in a shared library, which `split` can put behind a stub.
libraries:
  kernels:
    shared: true
    sources: [csrc/host.cpp, csrc/*.cu]
    deps: [cudart]
extensions:
  kit._core:
    sources: [csrc/module.cpp]
    deps: [kernels]
variants:
  library:
    uses: [kit]
