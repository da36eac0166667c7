"""Extensions for Pythons and libraries that are too large for the tests, built and then loaded."""

import asyncio
import sys

import pytest
import rattler
from support.commands import run
from support.project import ANSWER, CONFIG, PYPROJECT, Project
from support.tools import REPOSITORY, gpu_targets, new_venv, require_nvcc, uv

from wheelkiln.cache import cache_directory


def conda_python(abi):
    """From conda-forge, once."""
    prefix = cache_directory() / "conformance" / abi
    specs = [f"python 3.{abi[3:5]}.*", f"python_abi * *_{abi}"]

    async def install():
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    if not (prefix / "bin/python").exists():
        asyncio.run(install())
    return prefix / "bin/python"


def builder(directory, base, *requirements):
    """A new environment of that Python, with wheelkiln."""
    python = directory / "bin/python"
    run(uv(), "venv", "--quiet", "--no-project", "--python", base, directory)
    run(uv(), "pip", "install", "--quiet", "--python", python, REPOSITORY, *requirements)
    return python


def built(project, python, *options):
    """The wheel that this Python builds, unpacked."""
    printed = run(python, "-m", "wheelkiln", "wheel", *options, cwd=project.root).stdout
    return project.unpack(project.root / printed.splitlines()[0])


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.write({"pyproject.toml": PYPROJECT, "src/demo/__init__.py": ""})
    return project


BINDINGS = {
    "wheelkiln.yaml": """
extensions:
  demo.nano: {sources: [nano.cpp], deps: [nanobind]}
  demo.cy: {sources: [cy.pyx]}
  demo.cy_unsafe: {sources: [cy_unsafe.pyx]}
  demo.pyb: {sources: [pyb.cpp], deps: [pybind11]}
defaults: {mode: fastbuild}
""",
    "nano.cpp": "#include <nanobind/nanobind.h>\nNB_MODULE(nano, m) {}",
    "cy.pyx": "",
    "cy_unsafe.pyx": "# cython: freethreading_compatible=False\n",
    "pyb.cpp": "#include <pybind11/pybind11.h>\n"
    "PYBIND11_MODULE(pyb, m, pybind11::mod_gil_not_used()) {}",
}


def test_the_gil_stays_on_unless_the_setting_or_the_source_says_otherwise(project, tmp_path):
    python = builder(tmp_path / "venv", conda_python("cp314t"), "nanobind", "pybind11", "cython")
    project.write(BINDINGS)

    def without_gil(site):
        ask = "import sys, demo.{}; print(sys._is_gil_enabled())"
        names = ("nano", "cy", "cy_unsafe", "pyb")
        return [n for n in names if run(python, "-c", ask.format(n), cwd=site).stdout == "False\n"]

    assert without_gil(built(project, python)) == ["pyb"]
    assert without_gil(built(project, python, "--set=free_threaded=true")) == ["nano", "cy", "pyb"]


EXPORT_HOOK = """
#include <Python.h>
PyABIInfo_VAR(abi);
static PySlot slots[] = {
  PySlot_STATIC_DATA(Py_mod_abi, &abi), PySlot_STATIC_DATA(Py_mod_doc, "exported"), PySlot_END};
PyMODEXPORT_FUNC PyModExport__core(void) { return slots; }
"""


def test_a_module_with_only_the_export_hook_of_python_3_15(project, tmp_path):
    python = builder(tmp_path / "venv", conda_python("cp315"))
    config = "extensions: {demo._core: {sources: [m.c]}}"
    project.write({"wheelkiln.yaml": config, "m.c": EXPORT_HOOK})
    code = "import demo._core as core; print(core.__doc__)"
    assert run(python, "-c", code, cwd=built(project, python)).stdout == "exported\n"


NVRTC = """
#include <nvrtc.h>
const char* compile() {
  nvrtcProgram program;
  nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, nullptr, nullptr);
  return nvrtcGetErrorString(nvrtcCompileProgram(program, 0, nullptr));
}
"""


def test_nvrtc_finds_its_builtins(project, tmp_path):
    require_nvcc()
    nvrtc = "nvidia-cuda-nvrtc==13.0.88"
    config = f"{CONFIG}    deps: [nvrtc]\ndefaults: {{uses: [cuda], build_requires: [{nvrtc}]}}"
    project.extension("compile()", NVRTC, config=config)
    python = new_venv(tmp_path / "venv", project.wheel("--through-build"), nvrtc)
    code = f"{ANSWER}; print(open('/proc/self/maps').read())"
    answer, maps = run(python, "-c", code, env={"LD_LIBRARY_PATH": ""}).stdout.split("\n", 1)

    assert answer == "NVRTC_SUCCESS"
    assert "site-packages/nvidia/cu13/lib/libnvrtc-builtins" in maps


HALF = """
#include <c10/util/Half.h>
#include <algorithm>
__global__ void mix(c10::Half* x, float y) { x[0] = x[0] > x[1] ? x[0] * y : std::max(y, 1.0f); }
__global__ void choose(c10::Half* x, float* y) { *y = *x + __half(*x) + *y; }
"""


def test_a_cuda_source_that_mixes_torchs_half_and_float(project, tmp_path):
    require_nvcc()
    python = builder(tmp_path / "venv", sys.executable, "torch")
    config = CONFIG.replace("cpp]", "cpp, half.cu]\n    deps: [torch]")
    project.extension(config=f"{config}defaults: {{uses: [cuda], cxx_standard: 20}}")
    project.write({"half.cu": HALF})
    site = built(project, python, "--set=cuda.capabilities=sm_80")

    assert gpu_targets(next(site.glob("demo/*._core*.build"))) == {"sm_80"}
    assert run(python, "-c", f"import torch; {ANSWER}", cwd=site).stdout == "42\n"
