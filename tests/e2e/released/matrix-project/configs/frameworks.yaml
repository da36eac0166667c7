description: Settings that are explained, and never built.
free_threaded: true
cuda:
  version: "13.0"
rocm:
  enable: auto
  version: "6.4"
  root: /opt/rocm
  targets: [gfx90a, gfx942]
  compress: true
  copts: [-ffast-math]
torch:
  version: "2.14"
  stable: "2.10"
  index: "https://example.org/whl/cu{cuda}"
jax:
  version: "0.7"
tensorflow:
  version: "2.20"
local_version: "cu{cuda}torch{torch}.rocm{rocm}.jax{jax}.tf{tensorflow}"
name_suffix: "-cu{cuda_major}"
