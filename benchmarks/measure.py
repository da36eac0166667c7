"""Runs commands in turn, several times, and prints the medians."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

BIN = Path(sys.executable).parent
WHEELKILN = BIN / "wheelkiln"
EDITS = itertools.count()


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # of the largest process


def timed(command: list[object], directory: Path, env: Mapping[str, str] | None = None) -> Cost:
    words, variables = list(map(str, command)), os.environ | dict(env or {})
    with TemporaryFile() as log:
        began = time.perf_counter()
        child = subprocess.Popen(words, cwd=directory, env=variables, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - began
        if child.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read().decode()[-3000:]}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)


@contextmanager
def serving(command: list[object], env: Mapping[str, str]) -> Iterator[Callable[[], float]]:
    """Gives a function for the CPU seconds of the server and its children so far."""
    quiet = subprocess.DEVNULL
    server = subprocess.Popen(command, env=os.environ | dict(env), stdout=quiet, stderr=quiet)

    def cpu() -> float:
        fields = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    with server:
        try:
            yield cpu
        finally:
            server.terminate()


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
