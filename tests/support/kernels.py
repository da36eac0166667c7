"""Small CUDA projects."""

from support.project import Project

CUDA_CONFIG = """\
defaults:
  uses: [cuda]
  cuda.capabilities: [sm_80]
extensions:
  demo._core:
    sources: [csrc/module.cpp, csrc/*.cu]
"""

KERNEL = """\
namespace { __global__ void twice(float* x) { x[threadIdx.x] *= 2; } }
void launch(float* x) { twice<<<1, 32>>>(x); }
"""


def cuda_project(
    project: Project, host_code: str = "int from_cuda() { return 42; }", extra: str = ""
) -> Project:
    """`demo._core.answer()` gives what `from_cuda()` does. `extra` adds to the extension."""
    project.extension("from_cuda()", "int from_cuda();", config=CUDA_CONFIG + extra)
    project.write({"csrc/kernel.cu": f"{KERNEL}{host_code}\n"})
    return project
