# A config of its own, so that cuda_clang, which uses tensorrt, builds this example without it.
description: Link NVIDIA's small TensorRT runtime, and report its version.
uses: [tensorrt]
build_requires: [tensorrt-dispatch-cu12-libs]
