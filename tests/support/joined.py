"""A project with GPU code, whose variant `all` is one wheel for two stand-ins for torch."""

import shutil

from support.project import PYPROJECT, module_source
from support.standins import torch_wheel

VERSIONS = ("1.88.0", "1.89.0")
CONFIG = """\
defaults:
  uses: [cuda]
  cuda.capabilities: [sm_80, sm_90]
  cuda.copts: [-lineinfo]
  linkopts: ["-Wl,--wrap=__cudaRegisterFatBinary"]
variants:
  all:
    matrix: {torch.version: ["1.88", "1.89"]}
    one_wheel: true
"""
TARGETS = """\
extensions:
  demo._core: {sources: [module.cpp, same.cu, other.cu], deps: [torch]}
"""
_DEVICE_HEADER = """
#undef NDEBUG
#include <assert.h>
__device__ inline int checked(int value) { int unused; assert(value > 0); return value * 3; }
"""
# It prints each container that the real runtime is handed.
_SPY = """
#include <standin.h>
extern "C" void* __real___cudaRegisterFatBinary(void*);
extern "C" void* __wrap___cudaRegisterFatBinary(unsigned char** wrapper) {
    size_t size = 16 + *(size_t*)(wrapper[1] + 8);
    for (size_t i = 0; i < size; i++) printf("%02x", wrapper[1][i]);
    puts("");
    fflush(stdout);
    return __real___cudaRegisterFatBinary(wrapper);
}
"""
# same.cu has no public symbol, so nvcc would put a random number into its kernel's name.
_SOURCES = {
    "same.cu": """
        #include <device.h>
        namespace { __global__ void same(int* x) { *x = checked(*x); } }
        static void* volatile kernel = (void*)same;
    """,
    "other.cu": "#include <standin.h>\n__global__ void other(int* x) { *x = MINOR; }",
    "module.cpp": module_source("OWN_FUNCTION()", _SPY),
    "demo/__init__.py": "from demo import _core\n",
}


def make_torches(directory):
    """Each stand-in as a wheel in `directory`, and installed below it under its version."""
    for version in VERSIONS:
        wheel = torch_wheel(directory, version, device=_DEVICE_HEADER)
        shutil.unpack_archive(wheel, directory / version, "zip")
    return directory


def from_directory(torches):
    """The variables under which a build finds the stand-ins."""
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": torches}


def write_project(project, config=CONFIG + TARGETS):
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, **_SOURCES})
    return project
