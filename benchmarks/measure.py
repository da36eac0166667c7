"""Runs commands in turn, several times, and prints the medians."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # of the largest process


def start(
    command: list[object], folder: Path, env: Mapping[str, str] | None = None
) -> Callable[[], Cost]:
    """Gives a function that waits for the command."""
    log, began = TemporaryFile(), time.perf_counter()  # noqa: SIM115 - it outlives this call
    child = subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | dict(env or {}),
        stdout=log,
        stderr=log,
    )

    def wait() -> Cost:
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - began
        with log:
            log.seek(0)
            if child.returncode:
                raise SystemExit(f"{command} failed:\n{log.read().decode()[-3000:]}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)

    return wait


def timed(command: list[object], folder: Path, env: Mapping[str, str] | None = None) -> Cost:
    return start(command, folder, env)()


def compare(
    title: str, runners: Mapping[str, Callable[[], Cost]], rounds: int, base: str
) -> dict[str, Cost]:
    """Interleaved, so that a slow minute of the machine hits all alike."""
    samples = [{name: run() for name, run in runners.items()} for _ in range(rounds)]
    medians = {
        name: Cost(*map(statistics.median, zip(*(s[name] for s in samples), strict=True)))
        for name in runners
    }
    print(f"\n{title} (median of {rounds}, ratios to {base})")
    print(f"  {'':<28}{'wall s':>8}{'ratio':>7}{'CPU s':>8}{'ratio':>7}{'peak MB':>9}")
    for name, (wall, cpu, megabytes) in medians.items():
        ratios = wall / medians[base].wall, cpu / medians[base].cpu
        print(
            f"  {name:<28}{wall:8.3f}{ratios[0]:7.2f}{cpu:8.2f}{ratios[1]:7.2f}{megabytes:9.0f}",
            flush=True,
        )
    return medians
