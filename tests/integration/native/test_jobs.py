"""How many compilers run at once, and what is said when one is killed."""

import pytest
from support.kernels import KERNEL, cuda_project
from support.tools import require_nvcc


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
