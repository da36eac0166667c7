"""The same configs and variants, in projects that keep their own backend."""

import json

import pytest
from support.kernels import KERNEL
from support.project import ANSWER, PYPROJECT, Project, module_source
from support.tools import gpu_targets, readelf, require_nvcc

CMAKE = """
cmake_minimum_required(VERSION 3.25)
project(demo CXX)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
python_add_library(_core MODULE module.cpp WITH_SOABI)
if($ENV{WHEELKILN_CUDA})
  enable_language(CUDA)
  target_sources(_core PRIVATE k.cu)
endif()
install(TARGETS _core DESTINATION demo)
"""
MESON = """
project('demo', 'cpp')
python = import('python').find_installation(pure: false)
python.extension_module('_core', 'module.cpp', subdir: 'demo', install: true)
python.install_sources('demo/__init__.py', subdir: 'demo')
"""
SETUP = """
from setuptools import Extension, setup
setup(packages=["demo"], ext_modules=[Extension("demo._core", ["module.cpp"])])
"""
BACKENDS = {
    "scikit_build_core.build": ("scikit-build-core", {"CMakeLists.txt": CMAKE}),
    "mesonpy": ("meson-python", {"meson.build": MESON}),
    "setuptools.build_meta": ("setuptools", {"setup.py": SETUP}),
}
VARIANTS = """
defaults: {defines: {TEXT: '"plain"'}}
variants:
  marked:
    defines: {TEXT: '"a b"'}
    name_suffix: -marked
    dependencies: [six]
    manylinux: auto
"""


def keeping(project, backend):
    requirement, files = BACKENDS[backend]
    pyproject = PYPROJECT.replace("wheelkiln.backend", backend).replace("[]", f'["{requirement}"]')
    project.write({"pyproject.toml": pyproject, "wheelkiln.yaml": VARIANTS, **files})
    project.write(
        {"module.cpp": module_source("TEXT"), "demo/__init__.py": "from demo import _core"}
    )
    return project


@pytest.mark.parametrize("backend", BACKENDS)
def test_settings_reach_the_backend_and_none_sticks(project, backend):
    marked = keeping(project, backend).wheel("--variant=marked")
    assert marked.name.startswith("demo_marked-1.0-")
    assert project.python(marked, ANSWER) == "a b"
    assert "Requires-Dist: six" in next(project.unpack(marked).glob("*/METADATA")).read_text()
    assert project.run("check", "--variant=marked").stdout.endswith("passed\n")

    debugging = project.wheel("--set=mode=dbg")
    assert ".debug_info" in readelf(project.binary(debugging), "-S")
    assert project.python(project.wheel('--set=defines.TEXT="later"'), ANSWER) == "later"


NATIVE = {
    "CMakeLists.txt": CMAKE + "target_compile_options(_core PRIVATE -march=native)",
    "meson.build": MESON.replace("install: true", "install: true, cpp_args: '-march=native'"),
    "setup.py": SETUP.replace('.cpp"]', '.cpp"], extra_compile_args=["-march=native", "-g0"]'),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_wheel_tells_of_a_native_flag_and_of_no_directory(project, backend, tmp_path):
    (sdk := tmp_path / "samdoe").mkdir()
    (sdk / "sdk.h").write_text("inline const char* where() { return __FILE__; }")
    keeping(project, backend).write({name: NATIVE[name] for name in BACKENDS[backend][1]})
    project.write({"module.cpp": module_source("where()", "#include <sdk.h>")})
    wheel = project.wheel(env={"CPATH": sdk})

    assert project.python(wheel, ANSWER) == "include/sdk.h"
    assert str(tmp_path).encode() not in project.binary(wheel).read_bytes()
    alone = wheel.rename(tmp_path / wheel.name)
    assert "-march=native" in Project(tmp_path / "other").run("check", alone, status=1).stdout


def test_ptx_alone_reaches_cmake(project):
    require_nvcc()
    keeping(project, "scikit_build_core.build").write({"k.cu": KERNEL})
    wheel = project.wheel("--config=cuda", "--set=cuda.capabilities=sm_80,ptx_90")
    assert gpu_targets(project.binary(wheel)) == {"sm_80", "ptx_90"}


WITH_CUDA = {
    "meson.build": MESON.replace("'cpp')", "'cpp', 'cuda')").replace(".cpp'", ".cpp', 'k.cu'"),
    # It reads the variables as PyTorch's extension builder does.
    "setup.py": """
import os, subprocess
from setuptools import Extension, setup
flags = []
for word in os.environ["TORCH_CUDA_ARCH_LIST"].split(";"):
    n = word.removesuffix("+PTX").replace(".", "")
    kinds = ["sm", "compute"] if "+" in word else ["sm"]
    flags += [f"-gencode=arch=compute_{n},code={kind}_{n}" for kind in kinds]
nvcc = os.environ["CUDA_HOME"] + "/bin/nvcc"
subprocess.run([nvcc, *flags, "-Xcompiler=-fPIC", "-c", "k.cu"], check=True)
extension = Extension("demo._core", ["module.cpp"], extra_objects=["k.o"])
setup(packages=["demo"], ext_modules=[extension])
""",
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("text", ["a", "a b,c"])
def test_capabilities_and_defines_reach_the_backends_nvcc(project, backend, text):
    require_nvcc()
    own = {name: text for name, text in WITH_CUDA.items() if name in BACKENDS[backend][1]}
    keeping(project, backend).write(
        {"k.cu": f"{KERNEL}static_assert(sizeof(TEXT) == {len(text) + 1});", **own}
    )
    sets = ("--set=cuda.capabilities=sm_80,compute_90", f'--set=defines.TEXT="{text}"')
    wheel = project.wheel("--config=cuda", *sets)
    assert gpu_targets(project.binary(wheel)) == {"sm_80", "sm_90", "ptx_90"}


@pytest.mark.parametrize(
    ("backend", "setting"),
    [
        ("mesonpy", "abi3=3.11"),
        ("setuptools.build_meta", "cpu=aarch64"),
        ("scikit_build_core.build", "per_file=[{match: a, copts: -g}]"),
    ],
)
@pytest.mark.in_process
def test_a_setting_that_cannot_be_passed_on_is_an_error(project, backend, setting):
    said = keeping(project, backend).run("wheel", f"--set={setting}", status=2).stderr
    assert f"{setting.partition('=')[0]} cannot be passed on to {backend}" in said


def test_its_sdist_is_reproducible_and_init_leaves_it_in_place(project):
    keeping(project, "setuptools.build_meta")
    (project.root / "wheelkiln.yaml").unlink()
    project.run("init")
    assert "setuptools.build_meta" in (project.root / "pyproject.toml").read_text()

    first = (project.root / project.run("sdist").stdout.strip()).read_bytes()
    (project.root / "module.cpp").touch()
    assert (project.root / project.run("sdist").stdout.strip()).read_bytes() == first


@pytest.mark.parametrize("backend", ["scikit_build_core.build", "setuptools.build_meta"])
def test_flags_in_env_join_the_translated_ones_and_the_record_names_the_tools(project, backend):
    keeping(project, backend).write({"module.cpp": module_source("TEXT MORE")})
    # An older setuptools gives CFLAGS to C++ too, and does not read CXXFLAGS.
    sets = [f"--set=env.{name}=-DMORE='\"ly\"'" for name in ("CFLAGS", "CXXFLAGS")]
    wheel = project.wheel(*sets, "--set=mode=fastbuild")
    assert project.python(wheel, ANSWER) == "plainly"

    record = json.loads(wheel.with_name(f".{wheel.name}.json").read_text())
    assert record["build_requires"][BACKENDS[backend][0]][0].isdigit()
    assert record["toolchain"]["compilers"] in readelf(project.binary(wheel), "-p", ".comment")


def test_a_backend_without_compilers_is_not_refused_for_variables_of_the_shell(project):
    pyproject = PYPROJECT.replace("wheelkiln.backend", "hatchling.build")
    project.write({"pyproject.toml": pyproject.replace("[]", '["hatchling"]')})
    project.write({"demo/__init__.py": ""})
    shell = {"CUDA_HOME": "/cuda", "CFLAGS": "-O2", "CC": "gcc", "MAX_JOBS": 2}
    assert project.wheel(env=shell).name.endswith("none-any.whl")

    said = project.run("wheel", "--set=conlyopts+=-g", env=shell, status=2).stderr
    assert "--set: conlyopts cannot be passed on" in said


@pytest.mark.parametrize("variable", ["NVCC_APPEND_FLAGS", "CUDAFLAGS"])
@pytest.mark.in_process
def test_a_variable_cannot_choose_gpus_behind_the_capability_list(project, variable):
    require_nvcc()
    keeping(project, "scikit_build_core.build")
    said = project.run("wheel", "--config=cuda", env={variable: "-arch=sm_75"}, status=2).stderr
    assert f"${variable}: -arch=sm_75 chooses GPUs" in said
