"""A binary on a framework loads under the releases that it fits, and says why not elsewhere."""

import shutil

import pytest
from support.project import ANSWER, PYPROJECT, Project, module_source
from support.standins import beside, tensorflow_wheel, torch_wheel
from support.tools import readelf, require_nvcc

from wheelkiln.wheel.builds import TORCH, Release, find_refusal, pick, read_builds
from wheelkiln.wheel.wheelfile import open_wheel

TORCHES = {
    "2.98.0+cpu": {},
    "2.99.1+cpu": {},
    "2.99.3+cu130": {"cuda": "13.0"},
    "2.99.2+cu132": {"cuda": "13.2"},
    "2.99.1+cu128": {"cuda": "12.8"},
    "2.99.0+old": {"string_abi": 0},
    "2.100.0.dev20270101+cpu": {},
    "2.100.0.dev20270102+cpu": {},
}
CONFIG = """\
libraries:
  base: {shared: true, sources: [base.cpp], deps: [torch], exports: [base, datum]}
extensions:
  demo._core: {sources: [csrc/module.cpp], deps: [base]}
"""
BASE = """
#include <standin.h>
extern "C" { int datum = 5; int base() { return OWN_FUNCTION() + datum; } }
"""
THROUGH_CTYPES = """
import ctypes
library = ctypes.CDLL("demo/libbase.so")
print(library.base(), ctypes.c_int.in_dll(library, "datum").value)
"""


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """A directory with each stand-in installed, by its version."""
    directory = tmp_path_factory.mktemp("frameworks")
    wheels = {version: torch_wheel(directory, version, **how) for version, how in TORCHES.items()}
    wheels |= {version: tensorflow_wheel(directory, version) for version in ("2.97.0", "2.98.1")}
    for version, wheel in wheels.items():
        shutil.unpack_archive(wheel, directory / version, "zip")
    return {version: directory / version for version in wheels}


@pytest.fixture(scope="module")
def built(tmp_path_factory, sites):
    project = Project(tmp_path_factory.mktemp("guard") / "project")
    project.extension("base()", 'extern "C" int base();', config=CONFIG)
    project.write({"base.cpp": BASE})
    return project, project.wheel("--set=manylinux=auto", env={"PYTHONPATH": sites["2.99.1+cpu"]})


@pytest.mark.parametrize("first", ["import torch", "pass"])
def test_it_loads_under_any_torch_of_its_minor_release(built, sites, first):
    for version in ("2.99.1+cpu", "2.99.3+cu130"):
        assert beside(*built, sites[version], f"{first}; {ANSWER}") == "104"
        assert beside(*built, sites[version], first + THROUGH_CTYPES) == "104 5"


@pytest.mark.parametrize("first", ["import torch", "pass"])
def test_another_release_is_named_in_place_of_the_undefined_symbol(built, sites, first):
    said = beside(*built, sites["2.98.0+cpu"], f"{first}; {ANSWER}", status=1)
    assert said.endswith(
        "ImportError: demo._core is built for torch 2.99, but this is torch 2.98.0+cpu.\n"
        'Install a release that it is built for: pip install "torch==2.99.*"\n'
    )
    said = beside(*built, sites["2.98.0+cpu"], first + THROUGH_CTYPES, status=1)
    assert "ImportError: libbase.so is built for torch 2.99, but this is torch 2.98.0" in said
    said = beside(*built, sites["2.99.0+old"], f"{first}; {ANSWER}", status=1)
    assert "_GLIBCXX_USE_CXX11_ABI=1, but this torch 2.99.0+old has 0" in said


def test_wheelkiln_predicts_what_the_launcher_does(built, sites):
    project, wheel = built
    with open_wheel(wheel) as opened:
        builds = read_builds(opened)
    for version, how in TORCHES.items():
        cuda, abi = how.get("cuda", "").partition(".")[0], str(how.get("string_abi", 1))
        installed = {TORCH: Release(TORCH, version, cuda, abi)}
        refusal = find_refusal(pick(builds, installed), "demo/libbase.so", installed)
        beside(project, wheel, sites[version], THROUGH_CTYPES, status=1 if refusal else 0)


def test_the_launchers_need_no_newer_glibc_and_hide_from_a_packages_patterns(built):
    project, wheel = built
    package = project.unpack(wheel) / "demo"
    assert len(list(package.glob("_core*"))) == 1 and len(list(package.glob("*.so"))) == 2
    for launcher in package.glob("*.so"):
        assert "GLIBC_" not in readelf(launcher, "--version-info")


def test_a_missing_torch_is_the_usual_error(built, tmp_path):
    assert "No module named 'torch'" in beside(*built, tmp_path, status=1)


def test_the_cuda_version_counts_only_for_a_binary_that_uses_torchs_cuda(project, sites):
    require_nvcc()
    config = "defaults: {uses: [cuda]}\nextensions:\n"
    for name, expression in (("_gpu", "c10::cuda::major()"), ("_cpu", "OWN_FUNCTION()")):
        config += f"  demo.{name}: {{sources: [{name}.cpp], deps: [torch, cudart]}}\n"
        project.write({f"{name}.cpp": module_source(expression, "#include <standin.h>", name)})
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, "demo/__init__.py": ""})
    wheel = project.wheel(env={"PYTHONPATH": sites["2.99.3+cu130"]})

    gpu, cpu = (f"from demo import {name}; print({name}.answer())" for name in ("_gpu", "_cpu"))
    assert beside(project, wheel, sites["2.99.2+cu132"], gpu) == "13"
    for version, has in (("2.99.1+cu128", "CUDA 12"), ("2.99.1+cpu", "no CUDA")):
        assert beside(project, wheel, sites[version], cpu) == "99"
        said = beside(project, wheel, sites[version], gpu, status=1)
        assert f"for a torch with CUDA 13, but this torch {version} has {has}." in said


def with_torch(project, expression, defaults=""):
    config = "extensions: {demo._core: {sources: [csrc/module.cpp], deps: [torch]}}\n"
    declarations = '#include <standin.h>\nextern "C" int aoti_torch_old();'
    project.extension(expression, declarations, config=f"{config}defaults: {{{defaults}}}")


def test_the_stable_abi_has_only_a_floor(project, sites):
    with_torch(project, "aoti_torch_old()", "torch.stable: '2.99'")
    wheel = project.wheel(env={"PYTHONPATH": sites["2.99.1+cpu"]})
    for version in ("2.99.0+old", "2.100.0.dev20270101+cpu"):
        assert beside(project, wheel, sites[version]) == "1"
    said = beside(project, wheel, sites["2.98.0+cpu"], status=1)
    assert "built for torch 2.99 or later" in said and 'pip install "torch>=2.99"' in said


def test_inline_code_counts_and_a_nightly_fits_only_itself(project, sites):
    with_torch(project, "MINOR")
    wheel = project.wheel(env={"PYTHONPATH": sites["2.100.0.dev20270101+cpu"]})
    assert beside(project, wheel, sites["2.100.0.dev20270101+cpu"]) == "100"
    said = beside(project, wheel, sites["2.100.0.dev20270102+cpu"], status=1)
    assert 'pip install "torch==2.100.0.dev20270101"' in said

    bare = project.wheel("--set=framework_guard=false", env={"PYTHONPATH": sites["2.99.1+cpu"]})
    assert beside(project, bare, sites["2.98.0+cpu"]) == "99"


@pytest.mark.parametrize("first", ["import tensorflow", "pass"])
def test_tensorflow(project, sites, first):
    config = CONFIG.replace("torch", "tensorflow")
    project.extension("base()", 'extern "C" int base();', config=config)
    project.write({"base.cpp": BASE.replace("OWN_FUNCTION()", "MINOR")})
    wheel = project.wheel(env={"PYTHONPATH": sites["2.98.1"]})
    assert beside(project, wheel, sites["2.98.1"], first + THROUGH_CTYPES) == "103 5"
    said = beside(project, wheel, sites["2.97.0"], first + THROUGH_CTYPES, status=1)
    assert "built for TensorFlow 2.98, but this is TensorFlow 2.97.0" in said
    assert 'pip install "tensorflow-cpu==2.98.*"' in said


def test_a_wheel_of_setuptools_is_guarded_too(project, sites):
    torch = sites["2.99.1+cpu"] / "torch"
    setup = f"""
        from setuptools import Extension, setup
        where = dict(include_dirs=["{torch}/include"], extra_objects=["{torch}/lib/libc10.so"])
        core = Extension("demo._core", ["module.cpp"], **where)
        setup(name="demo", version="1.0", packages=["demo"], ext_modules=[core])
    """
    project.write({"pyproject.toml": '[build-system]\nrequires = ["setuptools>=77"]'})
    project.write({"wheelkiln.yaml": "{}", "setup.py": setup})
    project.write({"module.cpp": module_source("OWN_FUNCTION()", "#include <standin.h>")})
    project.write({"demo/__init__.py": "from demo import _core"})
    wheel = project.wheel(env={"PYTHONPATH": torch.parent})
    assert beside(project, wheel, sites["2.99.3+cu130"]) == "99"
    assert "built for torch 2.99" in beside(project, wheel, sites["2.98.0+cpu"], status=1)
