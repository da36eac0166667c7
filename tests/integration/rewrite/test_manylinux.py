"""manylinux, ARM and reproducible wheels."""

import sys
import time

import pytest
from support.commands import run
from support.kernels import cuda_project
from support.project import ANSWER, CONFIG, Project
from support.tools import (
    TOOLCHAINS,
    readelf,
    require,
    with_toolchain,
)


def test_manylinux_is_certified_bundles_what_it_must_and_keeps_no_absolute_rpath(project):
    code = "#include <omp.h>\n#include <filesystem>"
    extra = '    deps: [openmp]\n    linkopts: ["-Wl,-rpath,/opt/mine"]'
    project.extension(
        'omp_get_max_threads() + std::filesystem::exists("/")', code, config=CONFIG + extra
    )
    wheel = project.wheel("--set=manylinux=2_28", env=with_toolchain("cpu"))
    judged = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())

    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    assert int(judged.partition('platform tag: "manylinux_2_')[2].partition("_")[0]) <= 28
    assert [path.name[:7] for path in project.unpack(wheel).glob("demo.libs/*")] == ["libgomp"]
    assert "/opt/mine" not in readelf(project.binary(wheel), "-d")
    assert project.python(wheel, f"import os; os.environ['OMP_NUM_THREADS'] = '5'; {ANSWER}") == "6"
    assert project.run("check", wheel).stdout.endswith("passed\n")


def test_a_wheel_that_cannot_be_manylinux_is_not_left_behind(project):
    project.extension("getentropy(nullptr, 0)", "#include <unistd.h>")
    assert "toolchain install cpu" in project.run("wheel", "--set=manylinux=2_17", status=1).stderr
    assert not (project.root / "dist").exists()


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


@pytest.mark.parametrize(
    "sets", [[], ["cuda.compiler=clang"], ["cuda.separable=true", "debug_archive=true"]]
)
def test_the_same_sources_give_the_same_bytes_from_any_folder_at_any_time(tmp_path, sets):
    env = with_toolchain("cuda-12.9")
    code = "int from_cuda() { return puts(__FILE__ __DATE__ __TIME__); }"
    made = []
    for folder, zone in (("one", "UTC"), ("an/other one", "Asia/Tokyo")):
        project = cuda_project(Project(tmp_path / folder), f"#include <stdio.h>\n{code}")
        wheel = project.wheel(*(f"--set={s}" for s in sets), env=env | {"TZ": zone})
        sdist = project.root / project.run("sdist", env={"TZ": zone}).stdout.strip()
        made.append([path.read_bytes() for path in (wheel, sdist)])
        time.sleep(1)
    assert made[0] == made[1]
