format: 1
packages: [src/demo]

libraries:
  numbers:
    when:
      not vendored:
        sources: [csrc/number.c]
      vendored:
        sources: [csrc/sum.cpp]
        precompiled_header: cstddef
        deps: [tens, ones]
  tens:
    when:
      vendored:
        cmake: {source: vendor/tens, options: {TENS: 4}}
  ones:
    when:
      vendored:
        prebuilt: [vendor/*.a]

extensions:
  demo._core:
    sources: [csrc/module.c]
    deps: [numbers]

defaults:
  abi3: "3.11"
  manylinux: auto
  provided_libs: ["libmpi.so*"]
  shrink: [strip, deflate]

sdist:
  include: [src/demo/sdist_only.txt]

variants:
  plain:
    defines: {NUMBER: 42}
  labelled:
    matrix:
      cxx_standard: [17, 20]
    matrix_exclude:
      - {cxx_standard: 17}
    defines: {NUMBER: 7}
    local_version: cxx20

release:
  project_limit: 50G
  static_index:
    folder: site
    url: https://example.org/wheels/
    base_url: "https://example.org/download/{tag}/{version}"
    metadata: true
    all_wheels: true
