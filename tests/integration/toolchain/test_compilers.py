"""Finding, choosing and installing compilers."""

import os
import shutil
import subprocess

import pytest
from support.kernels import cuda_project
from support.project import ANSWER
from support.tools import (
    TOOLCHAINS,
    USERS_CACHE,
    gpu_targets,
    install_into,
    readelf,
    with_toolchain,
)


@pytest.mark.parametrize(
    ("config", "toolchain"), [("nvcc_clang", "cuda-12.9"), ("cuda_clang", "cuda-13.0")]
)
def test_clang_as_nvccs_host_and_with_cuda_13(project, config, toolchain):
    sets = (f"--set=toolchain={toolchain}", "--set=cuda.capabilities=sm_80", "--set=strip=off")
    wheel = cuda_project(project).wheel(f"--config={config}", *sets, env=with_toolchain(toolchain))

    assert gpu_targets(project.binary(wheel)) == {"sm_80"}
    assert "clang version" in readelf(project.binary(wheel), "-p", ".comment")
    assert project.python(wheel, ANSWER) == "42"


def test_nvcc_from_pypi_is_found_in_the_environment(project, tmp_path):
    site = install_into(tmp_path / "site", "cuda-toolkit[nvcc,cudart,cccl]==13.0.3")
    env = {"PYTHONPATH": site}
    result = cuda_project(project).run("wheel", "--set=cuda.separable=true", env=env)

    assert f"{site}/nvidia/cu13" in result.stderr
    assert project.python(project.root / result.stdout.strip(), ANSWER) == "42"

    (record,) = site.glob("nvidia_nvvm-*")
    record.rename(site / "nvidia_nvvm-13.4.1.dist-info")
    env |= {"WHEELKILN_CACHE_DIR": tmp_path / "cache", "CUDA_HOME": site / "nvidia/cu13"}
    assert "nvcc is 13.0, but nvvm is 13.4" in project.run("plan", env=env, status=2).stderr


@pytest.mark.parametrize(
    ("sets", "said"),
    [
        (["cuda.version=11"], "CUDA 11 is asked for"),
        (["cuda.root=/nowhere"], "has no bin/nvcc"),
        (
            ["toolchain=cuda-12.9", "cuda.version=13"],
            "CUDA 13 is asked for, but --set gives CUDA 12.9",
        ),
        (["toolchain=cuda-12.9", f"cuda.root={TOOLCHAINS}/cuda-13.0"], "Remove one of the two"),
        (
            ["toolchain=cuda-12.9", f"cxx={TOOLCHAINS}/cuda-13.0/bin/clang++"],
            "takes up to clang 19",
        ),
        (
            ["toolchain=cuda-12.9", "cuda.compiler=clang", "cuda.capabilities=sm_100"],
            "does not know sm_100",
        ),
        (
            ["toolchain=cuda-12.9", "cuda.compiler=clang", "cuda.capabilities=ptx_80"],
            "Write compute_80",
        ),
        (
            ["toolchain=cuda-13", "cuda.compiler=clang", f"cxx={TOOLCHAINS}/cuda-12.9/bin/clang++"],
            "does not work with CUDA 13.0",
        ),
        (["cpu=aarch64", "toolchain=cuda-13"], "Name arm-cuda-13.0 or arm-cuda-12.9"),
    ],
)
@pytest.mark.in_process
def test_an_impossible_choice_is_refused_and_not_replaced(project, sets, said):
    env = with_toolchain("cuda-12.9", "cuda-13.0", "arm")
    result = cuda_project(project).run("wheel", *(f"--set={s}" for s in sets), env=env, status=2)
    assert said in result.stderr
    assert not (project.root / "build").exists()


def test_without_a_choice_the_toolkit_that_can_build_the_request_is_taken(project):
    env = with_toolchain("cuda-12.9", "cuda-13.0")
    said = cuda_project(project).run("plan", "--set=cuda.capabilities=sm_70", env=env).stderr
    assert "CUDA 12." in said


def test_list_shows_what_each_can_build(project):
    env = with_toolchain("cuda-12.9", "arm")
    found = project.run("toolchain", "list", "--json", env=env).json
    toolkit = next(entry for entry in found["toolkits"] if entry.get("version") == "12.9")

    assert {"sm_60", "sm_90a"} <= set(toolkit["capabilities"])
    assert toolkit["newest_host"] == {"gcc": 14, "clang": 19}
    assert {"x86_64", "aarch64"} <= {entry["cpu"] for entry in found["compilers"]}
    assert "(installed)" in project.run("toolchain", "list", env=env).stdout


@pytest.mark.in_process
def test_an_unchanged_build_starts_no_compiler(project, monkeypatch):
    project.extension()
    project.wheel()
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda c, **k: started.append(c[0]) or popen(c, **k))
    project.wheel()
    assert {os.path.basename(program) for program in started} <= {"git"}


def test_a_wrapper_compiles_again_only_when_it_changes(project):
    project.extension("NUMBER")
    body = 'echo "$@" >> calls; exec g++ -DNUMBER={} "$@"'
    env = {"CXX": project.script("wrapped", body.format(1))}
    assert project.python(project.wheel(env=env), ANSWER) == "1"
    (project.root / "calls").unlink()
    project.wheel(env=env)
    assert "module.cpp" not in (project.root / "calls").read_text()

    project.script("wrapped", body.format(2))
    assert project.python(project.wheel(env=env), ANSWER) == "2"


def test_an_interrupted_install_does_not_count_and_the_next_one_finishes(project, tmp_path):
    with_toolchain("cpu")
    cache = tmp_path / "cache"
    (cache / "toolchains/cpu/bin").mkdir(parents=True)
    (cache / "toolchains/cpu/bin/g++").write_text("half a compiler")
    (cache / "conda").symlink_to(USERS_CACHE / "conda")
    env = {"WHEELKILN_CACHE_DIR": cache}
    project.extension()

    assert (
        "is not installed" in project.run("wheel", "--set=toolchain=cpu", env=env, status=2).stderr
    )
    project.run("toolchain", "install", "cpu", env=env)
    wheel = project.wheel("--set=toolchain=cpu", env=env)
    assert project.python(wheel, ANSWER) == "42"
    assert "PATH)" not in readelf(project.binary(wheel), "-d")
    shutil.rmtree(cache / "toolchains")
