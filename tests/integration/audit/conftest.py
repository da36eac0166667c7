import pytest
from support.kernels import cuda_project
from support.project import Project
from support.tools import require_nvcc

MANY_KERNELS = """
template <int N> __global__ void wave(float* x) {
  float value = x[threadIdx.x];
#pragma unroll
  for (int i = 1; i < 8 + N; i++) value = sinf(value * i) + x[(i * N + 7) % 1021] / (N + i);
  x[threadIdx.x] = value;
}
template <int N> void all(float* x) {
  wave<N><<<1, 32>>>(x);
  if constexpr (N > 1) all<N - 1>(x);
}
int from_cuda() { all<6>(nullptr); return 42; }
"""


@pytest.fixture(scope="package")
def heavy(tmp_path_factory):
    """A project with enough GPU code to matter, and its wheel. One .cu file has no kernel."""
    require_nvcc()
    project = cuda_project(Project(tmp_path_factory.mktemp("heavy") / "project"), MANY_KERNELS)
    project.write({"csrc/stub.cu": "int host_only() { return 1; }"})
    wheel = project.wheel("--set=cuda.capabilities=sm_75,sm_80,sm_86,compute_90", "-o", "first")
    return project, wheel


@pytest.fixture(scope="package")
def library(heavy):
    project, wheel = heavy
    return project.binary(wheel).read_bytes()
