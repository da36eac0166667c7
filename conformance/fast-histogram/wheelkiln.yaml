version: git # In an sdist, that is the version in PKG-INFO.
include: [version.py]
exclude: ["*.c"]
extensions:
  fast_histogram._histogram_core:
    sources: [fast_histogram/_histogram_core.c]
    deps: [numpy]
defaults:
  abi3: 3.9
