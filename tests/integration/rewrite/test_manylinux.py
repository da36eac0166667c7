"""manylinux wheels, judged by auditwheel."""

import sys

from support.commands import run
from support.project import ANSWER, CONFIG, PYPROJECT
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


SETUP = """
from setuptools import Extension, setup
core = Extension("demo._core", ["csrc/module.cpp"], libraries=["own"], library_dirs=[{!r}])
setup(packages=["demo"], package_dir={{"": "src"}}, ext_modules=[core])
"""


def with_private_library(project, config):
    prefix = project.root.parent / "prefix"
    prefix.mkdir()
    (prefix / "own.c").write_text("#include <stdio.h>\nint own(void) { fflush(0); return 7; }")
    run("gcc", "-shared", "-fPIC", "own.c", "-Wl,-soname,libown.so", "-o", "libown.so", cwd=prefix)
    project.extension("own()", 'extern "C" int own();', config=config.format(prefix))
    return prefix


def bundled(project, wheel):
    return [path.name[:6] for path in project.unpack(wheel).glob("demo.libs/*")]


def test_a_library_from_a_private_prefix_is_bundled_unless_it_is_provided(project):
    config = CONFIG + "    linkopts: [-L{}, -lown]\ndefaults:\n  manylinux: auto"
    prefix = with_private_library(project, config)
    assert bundled(project, project.wheel("--set=provided_libs=libown.so*")) == []

    assert bundled(project, wheel := project.wheel()) == ["libown"]
    (prefix / "libown.so").unlink()
    assert project.python(wheel, ANSWER) == "7"
    assert project.run("verify", wheel).stdout.endswith("verified\n")


def test_under_another_backend_a_library_that_is_not_found_gets_advice_that_works(project):
    prefix = with_private_library(project, "defaults:\n  manylinux: auto")
    pyproject = PYPROJECT.replace("wheelkiln.backend", "setuptools.build_meta")
    pyproject = pyproject.replace("[]", '["setuptools"]')
    project.write({"pyproject.toml": pyproject, "setup.py": SETUP.format(str(prefix))})

    said = project.run("wheel", status=1).stderr
    assert "libown.so must be bundled" in said
    assert "toolchain install" not in said
    assert bundled(project, project.wheel(f"--set=linkopts=-L{prefix}")) == ["libown"]
    assert bundled(project, project.wheel("--set=provided_libs=libown.so")) == []
