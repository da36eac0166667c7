"""The processors and memory that this process may really use."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MEMORY_OF_ONE_JOB = 512 << 20


class Jobs(NamedTuple):
    total: int
    cuda: int


def jobs(asked: int, cuda_job_memory: int, system: Path = Path("/")) -> Jobs:
    """`asked` is obeyed as the total. The CUDA jobs among them must still fit the memory."""
    memory = available_memory(system)
    total = asked or max(1, min(available_cpus(system), memory // _MEMORY_OF_ONE_JOB))
    return Jobs(total, max(1, min(total, memory // max(1, cuda_job_memory))))


def available_cpus(system: Path = Path("/")) -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for group in _groups(system, "cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(
            group, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        )
        if len(quota) == 2 and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def available_memory(system: Path = Path("/")) -> int:
    free = _field(system / "proc/meminfo", "MemAvailable:") << 10
    limits = [free or _installed_memory()]
    for group in _groups(system, "memory"):
        for limit in _numbers(group, "memory.max", "memory.limit_in_bytes"):
            # The page cache counts as used too, but gives way.
            used = _field(group / "memory.stat", "anon") or _field(
                group / "memory.stat", "total_rss"
            )
            limits.append(limit - used)
    return min(limits)


def _installed_memory() -> int:
    if not hasattr(os, "sysconf"):  # Windows, where no compiler runs
        return _MEMORY_OF_ONE_JOB
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _groups(system: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in version 1 or 2. Each can set a limit."""
    for line in _text(system / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (system / "sys/fs/cgroup" / controllers / p for p in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    return [int(number) for name in names for number in re.findall(r"-?\d+", _text(group / name))]


def _field(path: Path, name: str) -> int:
    match = re.search(rf"^{name}\s+(\d+)", _text(path), re.MULTILINE)
    return int(match[1]) if match else 0


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""
