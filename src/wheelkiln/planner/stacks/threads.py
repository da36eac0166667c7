"""Reads from a GPU compiler's flags how many threads one call of it runs, each with its memory."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from wheelkiln.machine import available_cpus
from wheelkiln.planner.gnu import userflags
from wheelkiln.process import Changes
from wheelkiln.toolchain.choice import Toolchain

# nvcc takes -t4 too. The last two are clang's, for CUDA and for HIP.
_FOR_ARCHITECTURES = re.compile(
    r" (?:-t(?:=| *)|--threads(?:=| +)|--offload-jobs=|-parallel-jobs=)(\d+)(?= )"
)
_FOR_OPTIMISING = re.compile(r" --?split-compile(?:-extended)?(?:=| +)(\d+)(?= )")
_OPTIONS_FILE = re.compile(r" (?:--options-file|-optf|@)")


def most_threads(
    commands: Iterable[Sequence[str]], env: Changes, toolchain: Toolchain, directory: Path
) -> int:
    """Return the most threads of any of these commands, with the flags in nvcc's variables."""
    before = after = ""
    architecture_count = 1
    if toolchain.cuda:
        architecture_count = len({code.architecture for code in toolchain.cuda.codes})
        if not toolchain.cuda.by_clang:
            before = env.get("NVCC_PREPEND_FLAGS") or ""
            after = env.get("NVCC_APPEND_FLAGS") or ""
    most = 1
    for flags in commands:
        most = max(most, count_threads((before, *flags, after), directory, architecture_count))
    return most


def count_threads(flags: Iterable[str], directory: Path, architecture_count: int) -> int:
    """Return the most threads that a compiler with these flags runs at once, in `directory`.

    For 0, nvcc takes one for each CPU, although --threads can use only one for each architecture.
    """
    command = f" {' '.join(flags)} "
    if _OPTIONS_FILE.search(command):
        command = f" {' '.join(userflags.with_response_files_read(command.split(), directory))} "
    for_architectures = _last_number(_FOR_ARCHITECTURES, command)
    if for_architectures == 0:
        for_architectures = min(available_cpus(), architecture_count)
    for_optimising = _last_number(_FOR_OPTIMISING, command)
    if for_optimising == 0:
        for_optimising = available_cpus()
    return for_architectures * for_optimising  # Each architecture's compiler is split again.


def _last_number(option: re.Pattern[str], command: str) -> int:
    """Return the value that an option has the last time that it is given, or 1 without it."""
    values = option.findall(command)
    return int(values[-1]) if values else 1
