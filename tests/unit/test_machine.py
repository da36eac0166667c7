"""How many jobs the machine's CPUs and memory allow."""

import os

import pytest

from wheelkiln.machine import jobs

GIB = 1 << 30
V2, V1 = "0::/outer/inner", "3:cpu,cpuacct:/box\n2:memory:/box"


@pytest.mark.parametrize(
    ("cgroup", "limits", "asked", "expected"),
    [
        ("", {}, 0, (64, 16)),
        (V2, {"outer/inner/cpu.max": "max 100000", "outer/memory.max": "max"}, 0, (64, 16)),
        (V2, {"outer/cpu.max": "250000 100000"}, 0, (3, 3)),
        (V2, {"outer/memory.max": 6 * GIB, "outer/memory.stat": f"anon {2 * GIB}"}, 0, (8, 2)),
        (V2, {"memory.max": GIB // 4}, 0, (1, 1)),
        (V2, {"memory.max": 4 * GIB}, 100, (100, 2)),
        (
            V1,
            {"cpu,cpuacct/box/cpu.cfs_quota_us": 4000, "cpu,cpuacct/box/cpu.cfs_period_us": 1000},
            0,
            (4, 4),
        ),
        (V1, {"memory/box/memory.limit_in_bytes": 2 * GIB}, 0, (4, 1)),
    ],
)
def test_jobs_follow_the_cgroup(project, monkeypatch, cgroup, limits, asked, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    project.write({"proc/self/cgroup": cgroup, "proc/meminfo": f"MemAvailable: {32 << 20} kB"})
    project.write({f"sys/fs/cgroup/{name}": str(value) for name, value in limits.items()})
    found = jobs(asked, 2 * GIB, project.root)
    assert (found.total, found.cuda) == expected
