"""A wheel of a kept backend requires the release of the framework that its binaries link."""

import json
import shutil

import pytest
from packaging.metadata import Metadata
from support.project import ANSWER, module_source
from support.standins import tensorflow_wheel, torch_wheel
from support.tools import readelf, with_toolchain

from wheelkiln.wheel.authorship import record_path

SETUP = """
from setuptools import Extension, setup
core = Extension("demo._core", ["module.cpp"], extra_objects={libraries})
setup(name="demo", version="1.0", packages=["demo"], ext_modules=[core], {requirements})
"""
DECLARATIONS = """
namespace c10 { int rank(); }
namespace tensorflow { int rank(); }
extern "C" { int aoti_torch_old(); int torch_new(); }
"""
TORCH = ("torch/lib/libc10.so", "torch/lib/libtorch_cpu.so")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("frameworks")
    for wheel in (torch_wheel(directory, "2.99.1+cpu"), tensorflow_wheel(directory, "2.98.0")):
        shutil.unpack_archive(wheel, directory / "site", "zip")
    return directory / "site"


def write(project, site, expression, libraries, requirements="install_requires=['torch']"):
    paths = [str(site / library) for library in libraries]
    project.write(
        {
            "pyproject.toml": '[build-system]\nrequires = ["setuptools>=77"]',
            "wheelkiln.yaml": "{}",
            "setup.py": SETUP.format(libraries=paths, requirements=requirements),
            "module.cpp": module_source(expression, DECLARATIONS),
            "demo/__init__.py": "from demo import _core",
        }
    )


def requirements_of(project, wheel):
    metadata = Metadata.from_email(next(project.unpack(wheel).glob("*/METADATA")).read_bytes())
    return sorted(map(str, metadata.requires_dist or ()))


@pytest.mark.parametrize(
    ("expression", "libraries", "added"),
    [
        ("c10::rank() + aoti_torch_old()", TORCH, ["torch==2.99.*"]),
        ("c10::rank()", (), ["torch==2.99.*"]),  # It counts on torch's having been imported.
        ("aoti_torch_old() + torch_new()", TORCH, ["torch>=2.99"]),
        ("1", (), []),
    ],
)
def test_the_symbols_decide_how_torch_is_required(project, site, expression, libraries, added):
    write(project, site, expression, libraries)
    wheel = project.wheel(env={"PYTHONPATH": site})
    assert requirements_of(project, wheel) == ["torch", *added]
    built_with = json.loads(record_path(wheel).read_text())["build_requires"]
    assert built_with.get("torch") == ("2.99.1+cpu" if added else None)


def test_torch_stable_lowers_the_floor_and_is_enforced(project, site):
    env = {"PYTHONPATH": site}
    write(project, site, "torch_new() + (int)(TORCH_TARGET_VERSION >> 56)", TORCH)
    wheel = project.wheel("--set=torch.stable=2.11", env=env)
    assert requirements_of(project, wheel) == ["torch", "torch>=2.11"]
    said = project.run("wheel", "--set=torch.stable=2.10", env=env, status=1).stderr
    assert "stable ABI of torch 2.10" in said and "torch_new" in said


def test_a_torch_from_outside_the_environment_must_be_pinned_by_the_project(project, site):
    write(project, site, "c10::rank()", TORCH, "install_requires=['torch>=2']")
    assert "torch==X.Y.*" in project.run("wheel", status=2).stderr
    wheel = project.wheel("--set=dependencies=torch==2.99.*")
    assert requirements_of(project, wheel) == ["torch==2.99.*", "torch>=2"]


def test_tensorflow_is_pinned_under_the_names_in_setup_py_and_is_found(project, site):
    library = "tensorflow/libtensorflow_framework.so.2"
    write(project, site, "tensorflow::rank()", [library], "extras_require={'gpu': ['tensorflow']}")
    wheel = project.wheel(env={"PYTHONPATH": site})
    pinned = [text for text in requirements_of(project, wheel) if "2.98" in text]
    assert pinned == ['tensorflow==2.98.*; extra == "gpu"']
    installed = f"import shutil; shutil.copytree({str(site / 'tensorflow')!r}, 'tensorflow')"
    assert project.python(wheel, f"{installed}; {ANSWER}") == "7"


@pytest.mark.parametrize(("build_requires", "is_shared"), [("[]", False), ("[torch]", True)])
def test_condas_libstdcxx_is_shared_with_a_framework(project, site, build_requires, is_shared):
    write(project, site, "(long)new int", ())
    project.write({"wheelkiln.yaml": f"defaults: {{build_requires: {build_requires}}}"})
    wheel = project.wheel("--set=toolchain=cpu", env={"PYTHONPATH": site, **with_toolchain("cpu")})
    assert ("libstdc++" in readelf(project.binary(wheel), "-d")) == is_shared
