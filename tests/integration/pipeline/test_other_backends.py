"""The same configs and variants, in projects that keep their own backend."""

import json
import os
import re
import shutil
import tarfile

import pytest
from support.floatmode import FLUSHES
from support.kernels import KERNEL
from support.project import ANSWER, PYPROJECT, Project, module_source
from support.standins import torch_wheel
from support.tools import exported, gpu_targets, readelf, require_nvcc, with_toolchain
from support.wheelkiln_itself import commit_and_tag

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


def test_a_release_has_its_settings_although_setuptools_packs_none_of_their_files(project):
    keeping(project, "setuptools.build_meta").write(
        {
            "wheelkiln.yaml": """
                defaults: {defines: {ONE: 1}, manylinux: auto}
                variants: {fast: {uses: [tuned, opt]}}
            """,
            "configs/tuned.yaml": "defines: {TENS: 20}",
            "configs/opt.yaml": "defines: {HUNDREDS: 300}",  # It extends a built-in config.
            "configs/unused.yaml": "learning_rate: 0.1",
            "module.cpp": module_source("ONE + TENS + HUNDREDS"),
            ".gitignore": "build/\ndist/\n*.egg-info/",
        }
    )
    commit_and_tag(project.root, "v1.0")
    # The tests' environment has setuptools-scm, which would pack all that git tracks.
    env = {"SETUPTOOLS_SCM_IGNORE_VCS_ROOTS": project.root}
    done = project.run("release", "--build-only", "--variant=fast", env=env)
    assert project.python(next(project.root.glob("dist/wheels/*.whl")), ANSWER) == "321"
    assert "without defines from defaults" in done.stderr

    with tarfile.open(next(project.root.glob("build/sdist-*/*.tar.gz"))) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames() if name.endswith(".yaml")}
    assert packed == {"wheelkiln.yaml", "configs/tuned.yaml", "configs/opt.yaml"}


FAST = {
    "CMakeLists.txt": CMAKE + "target_link_options(_core PRIVATE -ffast-math)",
    "meson.build": MESON.replace("install: true", "install: true, link_args: '-ffast-math'"),
    "setup.py": SETUP.replace('.cpp"]', '.cpp"], extra_link_args=["-ffast-math"]'),
}
STREAM = "#include <sstream>\nint width() { std::ostringstream o; o << 1.5; return o.tellp(); }"


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_link_changes_the_process_that_imports_it(project, backend):
    keeping(project, backend).write({name: FAST[name] for name in BACKENDS[backend][1]})
    project.write({"module.cpp": module_source("width() + __FAST_MATH__", STREAM)})
    wheel = project.wheel("--set=copts=-Ofast", "--set=linkopts=-static-libstdc++")
    assert project.python(wheel, f"{ANSWER}; {FLUSHES}").split() == ["4", "False"]
    assert "libstdc++" not in readelf(project.binary(wheel), "-d")
    assert "__cxa_throw" not in exported(project.binary(wheel))


OF_GCC_13 = """
#include <iostream>
#include <string>
long replaced() {
    std::string text = "four";
    std::cout << text.replace(1, 1, text.c_str(), 4) << std::endl;
    return text.size();
}
"""
# Each also links something of C alone.
WITH_C = {
    "CMakeLists.txt": CMAKE + "enable_language(C)\nadd_executable(program program.c)",
    "meson.build": MESON + "add_languages('c')\nexecutable('program', 'program.c')",
    "setup.py": SETUP.replace("[Extension(", '[Extension("program", ["program.c"]), Extension('),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_newer_gcc_does_not_raise_the_tag_of_a_build_on_a_framework(project, backend, tmp_path):
    shutil.unpack_archive(torch_wheel(tmp_path, "2.99.1+cpu"), tmp_path / "site", "zip")
    keeping(project, backend).write({name: WITH_C[name] for name in BACKENDS[backend][1]})
    project.write({"module.cpp": module_source("replaced()", OF_GCC_13)})
    project.write({"program.c": "int main(void) { return 0; }"})
    settings = ("--set=toolchain=cpu", "--set=build_requires=torch", "--set=cxx_standard=20")
    env = {"PYTHONPATH": tmp_path / "site", **with_toolchain("cpu")}
    wheel = project.wheel(*settings, "--set=manylinux=2_28", env=env)

    assert project.python(wheel, ANSWER).split() == ["ffourur", "7"]
    (binary,) = project.unpack(wheel).glob("demo/_core*.so")
    assert "libstdc++.so.6" in readelf(binary, "--dynamic")
    assert not re.search(r"GLIBCXX_3\.4\.3[1-9]", readelf(binary, "--version-info"))


def seen_by_setup_py(project, *arguments, env=None):
    """The two variables for the jobs, as a build script finds them."""
    script = (
        "import os; e = os.environ; exit(e['MAX_JOBS'] + ' ' + e['CMAKE_BUILD_PARALLEL_LEVEL'])"
    )
    project.write({"setup.py": script})
    said = project.run("wheel", *arguments, env=env, status=1).stderr
    return next(line for line in said.splitlines() if line.replace(" ", "").isdecimal())


@pytest.mark.in_process
def test_the_backends_jobs_fit_the_memory(project, monkeypatch):
    require_nvcc()
    monkeypatch.setattr("wheelkiln.machine.available_memory", lambda _system: 24 << 30)
    monkeypatch.setattr("wheelkiln.machine.available_cpus", lambda _system: 32)
    keeping(project, "setuptools.build_meta")
    assert seen_by_setup_py(project) == "32 32"
    assert seen_by_setup_py(project, env={"CMAKE_BUILD_PARALLEL_LEVEL": 5}) == "5 5"
    cuda = ("--config=cuda", "--set=cuda.job_memory=3G")
    assert seen_by_setup_py(project, *cuda, "--set=jobs=64") == "8 8"
    assert seen_by_setup_py(project, *cuda, "--set=cuda.copts=--threads=4") == "2 2"
    assert seen_by_setup_py(project, *cuda, env={"NVCC_THREADS": 2}) == "4 4"


def test_meson_gets_the_jobs(project):
    assert "ninja -j3" in keeping(project, "mesonpy").run("wheel", "--set=jobs=3").stderr


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_header_that_is_replaced_by_an_older_one_is_compiled_anew(project, backend):
    keeping(project, backend).write({"module.cpp": module_source("N", '#include "n.h"')})
    for number in (1, 2):
        project.write({"n.h": f"#define N {number}"})
        os.utime(project.root / "n.h", (10**9, 10**9))
        assert project.python(project.wheel(), ANSWER) == str(number)


def test_a_further_backend_gets_the_guard_with_the_shells_flags(project):
    pyproject = PYPROJECT.replace("[]", '[]\nbackend-path = ["."]')
    script = """
        import ctypes, os
        def build_wheel(*_):
            os.system("gcc -shared -fPIC -xc /dev/null $CFLAGS $LDFLAGS -o a.so")
            ctypes.CDLL("./a.so")
            FLUSHES
            exit(1)
    """
    project.write({"pyproject.toml": pyproject.replace("wheelkiln.backend", "mine")})
    project.write({"mine.py": script.replace("FLUSHES", FLUSHES)})
    shell = {"CFLAGS": "-Ofast", "LDFLAGS": "-Wl,-z,nodelete"}
    assert "False" in project.run("wheel", env=shell, status=1).stderr.splitlines()
    assert "NODELETE" in readelf(project.root / "a.so", "-d")
