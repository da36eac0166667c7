"""One project is released under four backends, and its users cannot tell the wheels apart."""

import shutil

from packaging.metadata import Metadata
from support.commands import run
from support.floatmode import FLUSHES
from support.kernels import KERNEL
from support.project import ANSWER, Project, module_source
from support.releases import CITABLE, REQUIRES
from support.standins import torch_wheel
from support.tools import gpu_targets, new_venv, readelf, require_nvcc, uv
from support.wheelkiln_itself import commit_and_tag

DECLARATIONS = "namespace c10 { int rank(); }\nint from_cuda();"
SOURCES = {
    "demo/__init__.py": "from demo import _core",
    "module.cpp": module_source("c10::rank() + from_cuda() + ONES + __FAST_MATH__", DECLARATIONS),
    "k.cu": KERNEL
    + "int from_cuda() { int v; cudaRuntimeGetVersion(&v); return v ? HUNDREDS : 0; }",
    "configs/tuned.yaml": "{defines: {HUNDREDS: 300}, cuda.capabilities: [sm_80, compute_90]}",
    ".gitignore": "build/\ndist/\n*.egg-info/",
}
SETTINGS = """
defaults: {defines: {ONES: 1}, copts: [-ffast-math], manylinux: auto, toolchain: system}
variants:
  gpu: {uses: [cuda, tuned], linkopts: ["-Wl,-z,nodelete"]}
"""
# Each build file links torch and the shared CUDA runtime in its backend's own way.
OWN = (
    SETTINGS.replace("tuned],", "tuned], cuda.runtime: shared,")
    + """
extensions:
  demo._core: {sources: [module.cpp, k.cu], deps: [torch]}
"""
)
CMAKE = """
cmake_minimum_required(VERSION 3.25)
project(demo CXX CUDA)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
python_add_library(_core MODULE module.cpp k.cu WITH_SOABI)
set_target_properties(_core PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
target_link_libraries(_core PRIVATE $ENV{PYTHONPATH}/torch/lib/libc10.so)
install(TARGETS _core DESTINATION demo)
"""
MESON = """
project('demo', 'cpp', 'cuda')
python = import('python').find_installation(pure: false)
torch = run_command(python, '-c', 'import torch; print(torch.__path__[0])', check: true)
python.extension_module(
  '_core', 'module.cpp', 'k.cu', subdir: 'demo', install: true,
  link_args: ['--cudart=shared', '-L' + torch.stdout().strip() / 'lib', '-lc10'],
)
python.install_sources('demo/__init__.py', subdir: 'demo')
"""
# It reads the variables as PyTorch's extension builder does.
SETUP = """
import os, subprocess, torch
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class WithCuda(build_ext):
    def run(self):
        command = [os.environ["CUDA_HOME"] + "/bin/nvcc", "-Xcompiler=-fPIC", "-c", "k.cu"]
        for word in os.environ["TORCH_CUDA_ARCH_LIST"].split(";"):
            n = word.removesuffix("+PTX").replace(".", "")
            code = f"[sm_{n},compute_{n}]" if "+" in word else f"sm_{n}"
            command.append(f"-gencode=arch=compute_{n},code={code}")
        subprocess.run(command, check=True)
        super().run()

core = Extension(
    "demo._core", ["module.cpp"], extra_objects=["k.o"], libraries=["c10", "cudart"],
    library_dirs=[torch.__path__[0] + "/lib"],
)
setup(packages=["demo"], ext_modules=[core], cmdclass={"build_ext": WithCuda})
"""
BACKENDS = {
    "wheelkiln.backend": (REQUIRES, {"wheelkiln.yaml": OWN}),
    "scikit_build_core.build": ('["scikit-build-core"]', {"CMakeLists.txt": CMAKE}),
    "mesonpy": ('["meson-python"]', {"meson.build": MESON}),
    "setuptools.build_meta": (
        '["setuptools>=77"]',
        {"setup.py": SETUP, "MANIFEST.in": "include k.cu"},
    ),
}


def release(project, backend, env):
    requires, files = BACKENDS[backend]
    pyproject = CITABLE.replace(REQUIRES, requires).replace("wheelkiln.backend", backend)
    project.write({**SOURCES, "wheelkiln.yaml": SETTINGS, **files})
    project.write({"pyproject.toml": pyproject + 'dependencies = ["torch"]\n'})
    commit_and_tag(project.root, "v1.0")
    # The tests' environment has setuptools-scm, which would pack all that git tracks.
    project.run("release", env={**env, "SETUPTOOLS_SCM_IGNORE_VCS_ROOTS": project.root})
    (wheel,) = project.root.glob("dist/release-1.0/*.whl")
    return wheel


def test_the_four_wheels_have_the_same_requirements_gpu_code_and_behaviour(tmp_path):
    require_nvcc()
    (index := tmp_path / "index").mkdir()
    shutil.unpack_archive(torch_wheel(index, "1.98.0"), tmp_path / "site", "zip")
    torch_wheel(index, "1.99.0")  # An installer would take this one, if the wheel let it.
    env = {"PYTHONPATH": tmp_path / "site", "PIP_FIND_LINKS": index}
    python = new_venv(tmp_path / "user")
    # The loader's cache may know a CUDA runtime too, so the user's own must be the one in use.
    runtime = "print('site-packages/nvidia' in open('/proc/self/maps').read())"
    code = f"{ANSWER}; {FLUSHES}; {runtime}; import torch.version as v; print(v.__version__)"

    requirements = {}
    for backend in BACKENDS:
        project = Project(tmp_path / backend)
        wheel = release(project, backend, env)
        metadata = Metadata.from_email(next(project.unpack(wheel).glob("*/METADATA")).read_bytes())
        requirements[backend] = sorted(map(str, metadata.requires_dist))
        (behind_launcher,) = project.unpack(wheel).glob("demo/*.build")
        assert gpu_targets(behind_launcher) == {"sm_80", "sm_90", "ptx_90"}, backend
        assert "NODELETE" in readelf(behind_launcher, "-d"), backend

        run(uv(), "pip", "install", "-q", "--reinstall", "-p", python, "-f", index, wheel)
        printed = run(python, "-I", "-c", code).stdout
        assert printed.split() == ["342", "False", "True", "1.98.0"], backend

    runtime_requirement, *of_torch = requirements["wheelkiln.backend"]
    assert runtime_requirement.startswith("nvidia-cuda-runtime")
    assert of_torch == ["torch", "torch==1.98.*"]
    assert requirements == dict.fromkeys(BACKENDS, requirements["wheelkiln.backend"])
