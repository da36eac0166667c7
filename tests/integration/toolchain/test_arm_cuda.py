"""CUDA for aarch64. cuobjdump, readelf and a Python under QEMU are the judges."""

import os
import sys

import pytest
from support.commands import run
from support.kernels import cuda_project
from support.project import ANSWER, CONFIG
from support.tools import TOOLCHAINS, gpu_targets, readelf, require, require_nvcc, with_toolchain

from wheelkiln.toolchain.cuda import cudasearch

RUNTIME_VERSION = "int from_cuda() { int v = 0; cudaRuntimeGetVersion(&v); return v; }"
CLANG = TOOLCHAINS / "cuda-12.9/bin/clang++"
ARM = ("--config=arm", "--set=manylinux=2_28")


@pytest.fixture
def env():
    require("qemu-aarch64", "apt-get install qemu-user")
    return with_toolchain("arm-cuda-12.9", "arm-cuda-13.0")


def answer_under_qemu(directory):
    python = TOOLCHAINS / f"arm-cp3{sys.version_info.minor}/bin/python"
    sysroot = TOOLCHAINS / "arm/aarch64-conda-linux-gnu/sysroot"
    return run("qemu-aarch64", "-L", sysroot, python, "-c", ANSWER, cwd=directory).stdout.strip()


def test_the_examples_wheel_passes_check_and_is_verified_under_qemu(example, env):
    selection = ("--variant=cuda", "--config=arm", "--set=cuda.capabilities=sm_90a,compute_100")
    wheel = example.wheel(*selection, env=env)

    assert wheel.name.endswith("manylinux_2_17_aarch64.whl")
    assert gpu_targets(example.binary(wheel)) == {"sm_90a", "sm_100", "ptx_100"}
    assert "passed" in example.run("check", wheel).stdout
    verified = example.run("verify", *selection, env=env)
    assert verified.stdout.endswith(": verified under qemu\n")
    assert "import fastops._core" in verified.stderr
    assert "[outside]" not in verified.stderr


@pytest.mark.parametrize(("compiler", "version"), [("nvcc", "12.9"), ("clang", "13.0")])
def test_device_code_is_linked_across_files(project, env, compiler, version):
    caller = "__device__ int far(); __global__ void k(int* x) { *x = far(); }"
    caller += '\nstatic_assert(char(-1) > 0, "as on aarch64");'
    cuda_project(project, f"{caller}\nint from_cuda() {{ return CUDART_VERSION; }}")
    project.write({"csrc/far.cu": "__device__ int far() { return 1; }"})
    sets = (f"cuda.compiler={compiler}", f"cuda.version={version}", "cuda.separable=true")
    result = project.run("wheel", *ARM, *(f"--set={each}" for each in sets), env=env)
    wheel = project.root / result.stdout.splitlines()[0]

    assert "nvlink warning" not in result.stderr
    assert gpu_targets(project.binary(wheel)) == {"sm_80"}
    assert answer_under_qemu(project.unpack(wheel)) == {"12.9": "12090", "13.0": "13000"}[version]


def test_a_named_toolkit_gets_the_runtime_of_its_version(project, env):
    require_nvcc()
    (own, *_) = project.run("toolchain", "list", "--json").json["toolkits"]
    sets = (f"--set=cuda.root={own['root']}", "--set=cuda.separable=true")
    wheel = cuda_project(project).wheel(*ARM, *sets, env=env)
    assert answer_under_qemu(project.unpack(wheel)) == "42"


def test_the_shared_runtime_is_required_and_not_bundled(project, env):
    cuda_project(project, RUNTIME_VERSION)
    wheel = project.wheel(*ARM, "--set=cuda.runtime=shared", "--set=cuda.version=12", env=env)
    directory = project.unpack(wheel)

    assert "[libcudart.so.12]" in readelf(project.binary(wheel), "--dynamic")
    assert "nvidia-cuda-runtime-cu12>=12.9" in next(
        directory.glob("*/METADATA")
    ).read_text().replace("<13,", "")
    assert not list(directory.rglob("libcudart*"))
    (directory / "nvidia/cuda_runtime").mkdir(parents=True)
    (directory / "nvidia/cuda_runtime/lib").symlink_to(TOOLCHAINS / "arm-cuda-12.9/lib")
    assert answer_under_qemu(directory) == "12090"


def test_a_release_stops_at_a_wheel_that_fails_under_qemu(project, env):
    config = f"{CONFIG}defaults: {{uses: [arm], manylinux: 2_28}}\n"
    project.extension(config=config)
    project.write({"src/demo/__init__.py": "import os; raise OSError(os.uname().machine * 2)"})
    project.write({".gitignore": "build\ndist\n"})
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    for command in (("init",), ("add", "."), (*identity, "commit", "-m", "First")):
        run("git", *command, cwd=project.root)
    said = project.run("release", "--build-only", env=env, status=1).stderr
    assert "runs under" in said
    assert "OSError: aarch64aarch64" in said


@pytest.mark.in_process
def test_verify_names_what_it_lacks_to_emulate(project, env, tmp_path):
    project.extension()
    wheel = project.wheel(*ARM, env=env)
    said = project.run("verify", wheel, env={**env, "PATH": tmp_path}, status=2).stderr
    assert "apt-get install qemu-user" in said
    said = project.run("verify", wheel, env={"WHEELKILN_CACHE_DIR": tmp_path}, status=2).stderr
    assert "wheelkiln toolchain install arm" in said


@pytest.mark.parametrize(
    ("extra", "sets", "said"),
    [
        ("    deps: [cublas]", [], "wheelkiln.yaml:7: cublas cannot be linked in a cross build"),
        ("    deps: [cuda_driver]", [], "Build this variant on an aarch64 machine"),
        ("", ["host_compiler=clang"], "Cross-compile C and C++ with gcc"),
        ("", [f"cxx={CLANG} --target=aarch64-linux-gnu"], "nvcc does not see that clang"),
        ("", ["cuda.version=12.4"], "a cross build for aarch64 takes CUDA 13.0 or 12.9"),
        ("", ["cuda.version=13", "cuda.capabilities=sm_72"], "toolchain install arm-cuda-12.9"),
        ("", ["toolchain=arm-cuda-13", "cuda.version=12"], "for aarch64 takes CUDA 13.0."),
        ("", ["toolchain=arm-cuda-13", "cpu=x86_64"], "name the toolchain cuda-13.0"),
        ("", [f"cuda.root={TOOLCHAINS}/cuda-12.9", "cuda.version=13"], "is CUDA 12.9, but"),
        (
            "    deps: [sub]\nlibraries: {sub: {cmake: {source: sub}}}",
            [],
            "sub has CUDA code, which is not cross-compiled through CMake",
        ),
    ],
)
@pytest.mark.in_process
def test_what_cannot_be_cross_compiled_is_refused(project, env, extra, sets, said):
    cuda_project(project, extra=extra).write({"sub/CMakeLists.txt": "", "sub/k.cu": ""})
    options = (f"--set={each}" for each in sets)
    assert said in project.run("wheel", *ARM, *options, env=env, status=2).stderr


@pytest.mark.in_process
def test_a_missing_toolchain_is_named(project, env, tmp_path):
    (tmp_path / "toolchains").mkdir()
    for name in ("arm", "cuda-12.9", f"arm-cp3{sys.version_info.minor}"):
        (tmp_path / "toolchains" / name).symlink_to(TOOLCHAINS / name)
    env, selection = {"WHEELKILN_CACHE_DIR": tmp_path}, (*ARM, "--set=cuda.version=12")
    said = cuda_project(project).run("wheel", *selection, env=env, status=2).stderr
    assert "Install it: wheelkiln toolchain install arm-cuda-12.9" in said


@pytest.mark.in_process
def test_an_aarch64_machine_is_sent_to_nvidias_wheels(project, monkeypatch):
    machine = os.uname_result((*os.uname()[:4], "aarch64"))
    monkeypatch.setattr(os, "uname", lambda: machine)
    monkeypatch.setattr(cudasearch, "candidates", lambda _: iter(()))
    said = cuda_project(project).run("wheel", "--config=arm", status=2).stderr
    assert "pip install 'cuda-toolkit[" in said
    assert "toolchain install" not in said
