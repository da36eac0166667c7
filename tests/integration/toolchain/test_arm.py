"""Cross-compiled wheels, run under QEMU."""

import sys

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG
from support.tools import TOOLCHAINS, readelf, require, with_toolchain


@pytest.mark.parametrize("sets", [["manylinux=2_28"], ["cxx=aarch64-linux-gnu-g++"]])
def test_the_arm_wheel_imports_under_qemu(project, sets):
    env = with_toolchain("arm")
    qemu = require("qemu-aarch64", "apt-get install qemu-user")
    require("aarch64-linux-gnu-g++", "apt-get install g++-aarch64-linux-gnu")
    project.extension(
        "cpu()", 'extern "C" int cpu();', config=CONFIG + "    when: {aarch64: {sources: [arm.c]}}"
    )
    project.write(
        {"arm.c": "#include <arm_neon.h>\nint cpu(void) { return vaddvq_s32(vdupq_n_s32(16)); }"}
    )
    wheel = project.wheel("--config=arm", *(f"--set={s}" for s in sets), env=env)
    python = TOOLCHAINS / f"arm-cp3{sys.version_info.minor}/bin/python"

    assert wheel.name.endswith("_aarch64.whl")
    assert (
        run(
            qemu, "-L", "/usr/aarch64-linux-gnu", python, "-c", ANSWER, cwd=project.unpack(wheel)
        ).stdout
        == "64\n"
    )


def test_openmp_is_bundled_from_the_cross_toolchain(project):
    project.extension(
        "omp_get_num_procs()", "#include <omp.h>", config=CONFIG + "    deps: [openmp]"
    )
    wheel = project.wheel("--config=arm", "--set=manylinux=2_28", env=with_toolchain("arm"))
    (bundled,) = project.unpack(wheel).rglob("libgomp*")
    assert "AArch64" in readelf(bundled, "--file-header")
