"""The smallest torch operator, and the module that calls it."""

TORCH = """
#include <ATen/core/Tensor.h>
#include <torch/library.h>
at::Tensor twice(const at::Tensor& x) { return x.add(x); }
TORCH_LIBRARY(demo, m) { m.def("twice", &twice); }
"""
TORCH_USE = """
import torch
from demo import _ops
def twice(values): return torch.ops.demo.twice(torch.tensor(values)).tolist()
"""
