"""Builds and verifies for a Python that cannot run wheelkiln."""

import json

import pytest

from tests.support.commands import run
from tests.support.project import ANSWER, CONFIG, module_source
from tests.support.tools import TOOLCHAINS, readelf, with_toolchain

FREE_THREADED = TOOLCHAINS / "python-3.14t/bin/python3.14t"
FOR_IT = ("--python", "3.14t")


@pytest.fixture
def shell(tmp_path):
    return {**with_toolchain("python-3.14t"), "PYENV_ROOT": tmp_path / "none"}


def answer(project, wheel):
    return run(
        FREE_THREADED, "-W", "ignore", "-c", ANSWER, cwd=project.unpack(wheel)
    ).stdout.strip()


def record_of(wheel):
    return json.loads(wheel.with_name(f".{wheel.name}.json").read_text())


def test_a_wheel_is_built_without_an_environment_and_verified_under_its_python(project, shell):
    project.extension("Py_GIL_DISABLED * PY_MINOR_VERSION")
    wheel = project.wheel(*FOR_IT, env=shell)
    assert "-cp314-cp314t-" in wheel.name
    assert answer(project, wheel) == "14"
    assert [path.name for path in (project.root / "build").glob("*cp3*")] == ["default-cp314t"]
    release = run(FREE_THREADED, "-V").stdout.split()[1]
    assert record_of(wheel)["toolchain"]["python"] == f"CPython {release}t"
    assert "import demo._core" in project.run("verify", wheel, env=shell).output


def test_a_generator_runs_on_that_python_without_wheelkiln(project, shell):
    generate = "generate:\n  csrc/made.h: {command: [python, make.py]}\n"
    project.extension("MINOR", '#include "made.h"', config=CONFIG + generate)
    script = """
        import importlib.util, sys
        assert not importlib.util.find_spec("wheelkiln")
        print("#define MINOR", sys.version_info.minor)
    """
    project.write({"make.py": script})
    assert answer(project, project.wheel(*FOR_IT, env=shell)) == "14"


def test_markers_are_those_of_that_python(project, shell):
    needs = """defaults:
  build_requires: ["pybind11==3.0.1; python_version == '3.14'", "absent; python_version != '3.14'"]
"""
    declarations = "#include <pybind11/detail/common.h>"
    config = f"{CONFIG}    deps: [pybind11]\n{needs}"
    project.extension(
        "PYBIND11_VERSION_MINOR * 10 + PYBIND11_VERSION_MICRO", declarations, config=config
    )
    wheel = project.wheel(*FOR_IT, env=shell)
    assert answer(project, wheel) == "1"
    assert record_of(wheel)["build_requires"]["pybind11"] == "3.0.1"


def test_missing_requirements_are_provided(project, shell):
    project.extension(config=f"{CONFIG}defaults: {{build_requires: [cowsay==6.1]}}\n")
    wheel = project.wheel(*FOR_IT, "--through-build", env=shell)
    assert answer(project, wheel) == "42"
    assert record_of(wheel)["build_requires"]["cowsay"] == "6.1"


def test_another_backend_runs_on_that_python(project, shell):
    project.write(
        {
            "pyproject.toml": """
                [build-system]
                requires = ["setuptools"]
                build-backend = "setuptools.build_meta"
                [project]
                name = "demo"
                version = "1.0"
            """,
            "setup.py": """
                from setuptools import Extension, setup
                setup(packages=["demo"], ext_modules=[Extension("demo._core", ["module.cpp"])])
            """,
            "demo/__init__.py": "from demo import _core\n",
            "module.cpp": module_source("PY_MINOR_VERSION"),
        }
    )
    wheel = project.wheel(*FOR_IT, env=shell)
    assert answer(project, wheel) == "14"
    assert str(TOOLCHAINS) not in readelf(project.binary(wheel), "--dynamic")
    assert not list(project.root.glob("build/env-*/venv/lib/*/site-packages/wheelkiln*"))


def test_a_cross_build_takes_that_pythons_headers(project, shell):
    with_toolchain("arm", "arm-cp314t")
    project.extension("1", 'static_assert(Py_GIL_DISABLED && PY_MINOR_VERSION == 14, "");')
    wheel = project.wheel(*FOR_IT, "--set", "cpu=aarch64", env=shell)
    assert project.binary(wheel).name == "_core.cpython-314t-aarch64-linux-gnu.so"
    assert "AArch64" in readelf(project.binary(wheel), "--file-header")


def test_a_missing_python_names_its_line_and_the_command(project):
    project.extension(config=f"{CONFIG}pythons: [3.31]\n")
    said = project.run("wheel", "--python", "3.31", status=2).stderr
    assert "wheelkiln.yaml:4: Python 3.31 was not found" in said
    assert "wheelkiln toolchain install python-3.31" in said


def test_the_example_leaves_the_gil_off(example, shell):
    wheel = example.wheel("--variant", "cpu", *FOR_IT, env=shell)
    code = "import fastops, sys; print(fastops.dot([2], [3]), sys._is_gil_enabled())"
    assert run(FREE_THREADED, "-c", code, cwd=example.unpack(wheel)).stdout == "6.0 False\n"
