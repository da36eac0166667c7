"""An operator for each framework, built against a fetched release and run under the real one."""

import sys

import pytest
from support.commands import run
from support.project import PYPROJECT, Project
from support.releases import pass_the_gate
from support.tools import new_venv
from support.torch_operator import TORCH, TORCH_USE

TORCH_STABLE = """
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
using torch::stable::Tensor;
Tensor twice(Tensor x) {
  Tensor y = torch::stable::empty_like(x);
  auto *from = static_cast<float*>(x.data_ptr()), *to = static_cast<float*>(y.data_ptr());
  for (int64_t i = 0; i < x.numel(); ++i) to[i] = 2 * from[i];
  return y;
}
STABLE_TORCH_LIBRARY(demo, m) { m.def("twice(Tensor x) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(demo, CPU, m) { m.impl("twice", TORCH_BOX(&twice)); }
"""
JAX = """
#include "xla/ffi/api/ffi.h"
namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;
ffi::Error twice(Floats x, ffi::Result<Floats> y) {
  for (size_t i = 0; i < x.element_count(); ++i) y->typed_data()[i] = 2 * x.typed_data()[i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Twice, twice, ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>());
"""
JAX_USE = """
import ctypes, jax
library = ctypes.CDLL(f"{__path__[0]}/libops.so")
jax.ffi.register_ffi_target("twice", jax.ffi.pycapsule(library.Twice), platform="cpu")
def twice(values):
    x = jax.numpy.array(values)
    return jax.ffi.ffi_call("twice", jax.ShapeDtypeStruct(x.shape, x.dtype))(x).tolist()
"""
TENSORFLOW = """
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
using namespace tensorflow;
struct Twice : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    Tensor* y;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    for (int64_t i = 0; i < x.NumElements(); ++i) y->flat<float>()(i) = 2 * x.flat<float>()(i);
  }
};
REGISTER_OP("Twice").Input("x: float").Output("y: float");
REGISTER_KERNEL_BUILDER(Name("Twice").Device(DEVICE_CPU), Twice);
"""
TENSORFLOW_USE = """
import tensorflow as tf
library = tf.load_op_library(f"{__path__[0]}/libops.so")
def twice(values): return library.twice(values).numpy().tolist()
"""
KERNEL = """
__global__ void doubled(float* x) { x[threadIdx.x] *= 2; }
extern "C" __attribute__((visibility("default"))) void launch(float* x, int count) {
  doubled<<<1, count, 0, STREAM>>>(x);
}
"""
EXTENSION = "extensions:\n  demo._ops:\n"
LIBRARY = "libraries:\n  ops:\n    shared: true\n"
OPERATORS = {
    "torch": (EXTENSION, TORCH, TORCH_USE),
    "jax": (LIBRARY, JAX, JAX_USE),
    "tensorflow": (LIBRARY, TENSORFLOW, TENSORFLOW_USE),
}


def operator(directory, framework, defaults, *, source="", sources="op.cpp"):
    target, usual, use = OPERATORS[framework]
    project = Project(directory / "project")
    config = f"{target}    sources: [{sources}]\n    deps: [{framework}]\ndefaults: {{{defaults}}}"
    project.write({"pyproject.toml": PYPROJECT + 'dynamic = ["dependencies"]'})
    project.write({"wheelkiln.yaml": config, "op.cpp": source or usual})
    project.write({"src/demo/__init__.py": use})
    return project


def answer(directory, *requirements):
    python = new_venv(directory)
    run(sys.executable, "-m", "pip", "--python", python, "install", "-q", *requirements)
    return run(python, "-I", "-c", "import demo; print(demo.twice([1.0, 21.0]))").stdout


@pytest.mark.parametrize(
    ("framework", "defaults"),
    [
        ("torch", "torch.version: '2.13'"),
        ("jax", "jax.version: '0.10'"),
        ("tensorflow", "tensorflow.version: '2.21', dependencies: [tensorflow-cpu]"),
    ],
    ids=list(OPERATORS),
)
def test_an_operator_on_the_cpu(tmp_path, framework, defaults):
    project = operator(tmp_path, framework, f"{defaults}, manylinux: auto")
    wheel = project.wheel()
    assert "manylinux" in wheel.name and not list(project.unpack(wheel).glob("*.libs"))
    for command in ("check", "needs", "verify"):
        project.run(command, wheel)
    pass_the_gate(project, wheel)
    assert answer(tmp_path / "venv", wheel) == "[2.0, 42.0]\n"


@pytest.mark.parametrize(
    ("framework", "defaults", "header", "stream"),
    [
        ("torch", "torch.version: '2.14', cuda.version: 13", "ATen/cuda/CUDAContextLight.h>\n"
         "#include <c10/cuda/CUDAStream.h", "c10::cuda::getCurrentCUDAStream()"),
        ("jax", "jax.version: '0.10'", "xla/ffi/api/c_api.h", "0"),
        ("tensorflow", "tensorflow.version: '2.21', cuda.version: 12",
         "tensorflow/core/util/gpu_device_functions.h", "0"),
    ],
    ids=list(OPERATORS),
)  # fmt: skip
def test_an_operator_with_a_cuda_kernel(tmp_path, framework, defaults, header, stream):
    defaults += ", uses: [cuda], cuda.capabilities: [sm_80], manylinux: auto"
    project = operator(tmp_path, framework, defaults, sources="op.cpp, kernel.cu")
    project.write({"kernel.cu": f"#include <{header}>\n{KERNEL.replace('STREAM', stream)}"})
    wheel = project.wheel()
    for command in ("check", "needs"):
        project.run(command, wheel)
    pass_the_gate(project, wheel)
    assert list(project.run("size", "--json", wheel).json["wheels"][0]["gpu_code"]) == ["sm_80"]


def test_one_stable_wheel_under_two_releases_of_torch(tmp_path):
    defaults = "torch.version: '2.13', torch.stable: '2.10', abi3: '3.11', manylinux: auto"
    project = operator(tmp_path, "torch", defaults, source=TORCH_STABLE)
    wheel = project.wheel()
    assert "-abi3-" in wheel.name
    project.run("check", wheel)
    for release in ("2.13.0", "2.14.1"):
        assert answer(tmp_path / release, wheel, f"torch=={release}") == "[2.0, 42.0]\n"


OLD_TORCH = """
#include <omp.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/distributed/c10d/Store.hpp>
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("keys", [](c10d::Store& store) { return store.getNumKeys(); });
  m.def("threads", [] { return omp_get_max_threads(); });
}
"""
OLD_TORCH_LOOP = """
void fill(int* x) {
#pragma omp parallel for schedule(%s)
  for (int i = 0; i < 100; ++i) x[i] = i;
}
"""
OLD_TORCH_USE = """
import torch
from demo import _ops
assert _ops.keys(torch.distributed.HashStore()) == 0
torch.set_num_threads(7)
assert _ops.threads() == 7
"""


def test_a_module_shares_pybind11s_types_and_openmps_threads_with_torch_2_6(tmp_path):
    """That release has pybind11 2, the old string ABI, and an old libgomp under a hashed name."""
    defaults = "torch.version: '2.6', manylinux: auto, mode: fastbuild"
    project = operator(tmp_path, "torch", defaults, source=OLD_TORCH, sources="op.cpp, loop.c")
    config = (project.root / "wheelkiln.yaml").read_text().replace("[torch]", "[torch, openmp]")
    project.write({"wheelkiln.yaml": config, "src/demo/__init__.py": OLD_TORCH_USE})

    project.write({"loop.c": OLD_TORCH_LOOP % "runtime"})
    assert "the OpenMP runtime of torch 2.6.0" in project.run("wheel", status=2).stderr
    project.write({"loop.c": OLD_TORCH_LOOP % "monotonic: runtime"})
    wheel = project.wheel()
    assert project.run("needs", wheel, "--json").json["wheels"][0]["needs"]["string_abi"] == "0"
    assert project.run("verify", wheel).stdout.endswith("verified\n")
