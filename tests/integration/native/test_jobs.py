"""How many compilers run at once, and what is said when one is killed."""

import pytest
from support.kernels import KERNEL, cuda_project
from support.tools import require_nvcc
from support.vendoring import depending_on


def test_cuda_jobs_that_need_all_the_memory_run_one_at_a_time(project):
    require_nvcc()
    cuda_project(project).write({"csrc/other.cu": KERNEL.replace("launch", "other")})
    project.script("run", 'case "$*" in *.cu*) mkdir busy && "$@" && rmdir busy;; *) "$@";; esac')
    options = ("--set=launcher=./run", "--set=jobs=4")
    project.wheel(*options, "--set=cuda.job_memory=9000G")
    project.run("clean")
    assert "busy" in project.run("wheel", *options, "--set=cuda.job_memory=1M", status=1).stderr


@pytest.mark.parametrize("trouble", ["kill -KILL $$", 'ulimit -v 60000; exec "$@"'])
def test_a_compiler_without_memory_gets_a_message(project, trouble):
    project.extension(declarations="#include <regex>")
    project.script("run", trouble)
    said = project.run("wheel", "--set=launcher=./run", "--set=jobs=2", status=1).stderr
    assert "lack of memory" in said and "--set jobs=1" in said


@pytest.mark.in_process
@pytest.mark.parametrize(
    ("setting", "depth"),
    [("cuda.copts=-O3", 12), ("cuda.copts=--threads=4", 3), ("env.NVCC_APPEND_FLAGS=-t 2", 6)],
)
def test_each_thread_of_nvcc_counts_against_the_memory(project, monkeypatch, setting, depth):
    require_nvcc()
    monkeypatch.setattr("wheelkiln.machine.available_memory", lambda _system: 24 << 30)
    cuda_project(project).run("compile", "--set=jobs=64", f"--set={setting}")
    (ninja_file,) = project.root.glob("build/*/*.ninja")
    assert f"depth = {depth}\n" in ninja_file.read_text()


@pytest.mark.in_process
def test_the_threads_in_a_subprojects_own_files_count_too(project, monkeypatch):
    require_nvcc()
    monkeypatch.setattr("wheelkiln.machine.available_memory", lambda _system: 24 << 30)
    depending_on(project, "codec: {cmake: {source: v}}")
    lists = """
        cmake_minimum_required(VERSION 3.21)
        project(v CUDA)
        add_library(v v.cu)
        target_compile_options(v PRIVATE --threads=3)
        add_custom_target(jobs ALL sh -c "echo jobs=$CMAKE_BUILD_PARALLEL_LEVEL" VERBATIM)
        install(TARGETS v)
    """
    project.write({"v/CMakeLists.txt": lists, "v/v.cu": 'extern "C" int value() { return 1; }'})
    options = ("--config=cuda", "--set=cuda.capabilities=sm_80", "--set=jobs=64")
    assert "jobs=4\n" in project.run("compile", *options).stderr
