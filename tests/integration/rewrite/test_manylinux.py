"""manylinux wheels, judged by auditwheel."""

import sys

from support.commands import run
from support.project import ANSWER, CONFIG
from support.tools import readelf, with_toolchain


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
