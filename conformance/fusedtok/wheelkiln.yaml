packages: [python/fusedtok]
extensions:
  fusedtok._fusedtok:
    sources: [src/*.cu, src/bindings.cpp]
    include_dirs: [include, src]
    deps: [pybind11]
defaults:
  uses: [cuda]
  cuda.capabilities: [sm_80, compute_86]
