"""How many compilers run at once, and what is said when one is killed."""

import os

import pytest
from support.kernels import KERNEL, cuda_project
from support.tools import require_nvcc

from wheelkiln.machine import Jobs, jobs

GIB = 1 << 30
V2, V1 = "0::/outer/inner", "3:cpu,cpuacct:/box\n2:memory:/box"


@pytest.mark.parametrize(
    ("cgroup", "limits", "asked", "expected"),
    [
        ("", {}, 0, Jobs(64, 16)),
        (V2, {"outer/inner/cpu.max": "max 100000", "outer/memory.max": "max"}, 0, Jobs(64, 16)),
        (V2, {"outer/cpu.max": "250000 100000"}, 0, Jobs(3, 3)),
        (V2, {"outer/memory.max": 6 * GIB, "outer/memory.stat": f"anon {2 * GIB}"}, 0, Jobs(8, 2)),
        (V2, {"memory.max": GIB // 4}, 0, Jobs(1, 1)),
        (V2, {"memory.max": 4 * GIB}, 100, Jobs(100, 2)),
        (
            V1,
            {"cpu,cpuacct/box/cpu.cfs_quota_us": 4000, "cpu,cpuacct/box/cpu.cfs_period_us": 1000},
            0,
            Jobs(4, 4),
        ),
        (V1, {"memory/box/memory.limit_in_bytes": 2 * GIB}, 0, Jobs(4, 1)),
    ],
)
def test_jobs_follow_the_cgroup(project, monkeypatch, cgroup, limits, asked, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    project.write({"proc/self/cgroup": cgroup, "proc/meminfo": f"MemAvailable: {32 << 20} kB"})
    project.write({f"sys/fs/cgroup/{name}": str(value) for name, value in limits.items()})
    assert jobs(asked, 2 * GIB, project.root) == expected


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
