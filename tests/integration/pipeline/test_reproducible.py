"""Reproducible wheels and sdists."""

import time

import pytest
from support.kernels import cuda_project
from support.project import Project
from support.tools import with_toolchain


@pytest.mark.parametrize(
    "sets", [[], ["cuda.compiler=clang"], ["cuda.separable=true", "debug_archive=true"]]
)
def test_the_same_sources_give_the_same_bytes_from_any_directory_at_any_time(tmp_path, sets):
    env = with_toolchain("cuda-12.9")
    code = "int from_cuda() { return puts(__FILE__ __DATE__ __TIME__); }"
    made = []
    for directory, zone in (("one", "UTC"), ("an/other one", "Asia/Tokyo")):
        if made:
            time.sleep(1)
        project = cuda_project(Project(tmp_path / directory), f"#include <stdio.h>\n{code}")
        wheel = project.wheel(*(f"--set={s}" for s in sets), env=env | {"TZ": zone})
        sdist = project.root / project.run("sdist", env={"TZ": zone}).stdout.strip()
        made.append([path.read_bytes() for path in (wheel, sdist)])
    assert made[0] == made[1]
