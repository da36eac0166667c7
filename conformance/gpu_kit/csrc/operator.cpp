// The operator torch.ops.kit.run, which launches on torch's tensors and on torch's stream.
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include "kit.h"

// It returns CUDA's error code. Where torch finds no GPU, it still tries an empty launch.
static int64_t run(int64_t unit, const at::Tensor& x, const at::Tensor& y) {
    if (!x.is_cuda()) return LAUNCHES[unit](nullptr, nullptr, 0, nullptr);
    return LAUNCHES[unit](static_cast<unsigned*>(x.data_ptr()), static_cast<unsigned*>(y.data_ptr()),
                          x.numel(), c10::cuda::getCurrentCUDAStream());
}

TORCH_LIBRARY(kit, library) { library.def("run(int unit, Tensor x, Tensor(a!) y) -> int", &run); }
