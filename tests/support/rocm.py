"""A real HIP toolchain, a project for it, and clang's own reading of what was built."""

import re
import shutil
import tempfile
from pathlib import Path

from support.commands import run
from support.project import Project
from support.tools import require
from wheelkiln.toolchain.install import provision, recipes

_RECIPE = recipes.Recipe(
    "test-tools-rocm",
    "",
    [
        *("clangxx ==19.1.7", "clang-tools ==19.1.7", "lld ==19.1.7"),
        *("rocm-device-libs ==6.4.3", "hip-runtime-amd ==6.3.3"),
        # CMake links a program against the runtime, which needs the C++ library of gcc 14.
        *("gxx_linux-64 14.*", "sysroot_linux-64 ==2.28"),
    ],
)
KERNEL = """\
#include <hip/hip_runtime.h>
__global__ void wave(float* x) { x[threadIdx.x] = sinf(x[0]); }
void launch(float* x) { wave<<<1, 64>>>(x); }
int hip_status() { int count; return hipGetDeviceCount(&count); }
"""
CONFIG = """\
extensions:
  demo._core:
    sources: [csrc/module.cpp]
    when:
      rocm: {sources: [csrc/*.hip]}
variants:
  amd:
    uses: [rocm]
    rocm.targets: [gfx90a, gfx1100]
"""


def install() -> Path:
    """conda-forge has all but HIP's headers, which come from Debian."""
    provision.install(_RECIPE)
    headers = _RECIPE.prefix / "include/hip"
    if not headers.exists():
        apt = require("apt-get", "HIP's headers are taken from Debian's libamdhip64-dev")
        with tempfile.TemporaryDirectory(dir=_RECIPE.prefix) as name:
            (work := Path(name)).joinpath("partial").mkdir()
            own_lists = ("-o", f"Dir::State::Lists={work}", "-o", f"Dir::Cache={work}")
            run(apt, *own_lists, "update")
            run(apt, *own_lists, "download", "libamdhip64-dev", cwd=work)
            run("dpkg", "-x", next(work.glob("*.deb")), work)
            shutil.move(work / "usr/include/hip", headers)
    return _RECIPE.prefix


def write_project(project: Project, config: str = CONFIG) -> None:
    """`answer()` gives the status of a call into HIP's runtime."""
    project.extension("hip_status()", "int hip_status();", config=config)
    project.write({"csrc/wave.hip": KERNEL})


def first_bundle(binary: Path) -> Path:
    section = binary.with_name(f"{binary.name}.bundle")
    run("objcopy", "-O", "binary", "--only-section=.hip_fatbin", binary, section)
    return section


def bundled_targets(rocm: Path, binary: Path) -> set[str]:
    """What clang-offload-bundler lists for the first translation unit."""
    bundler = rocm / "bin/clang-offload-bundler"
    listed = run(bundler, "--list", "--type=o", f"--input={first_bundle(binary)}").stdout
    return set(re.findall(r"amdgcn-amd-amdhsa--(\S+)", listed))
