"""Starts the processes that touch the driver, so that none can hang or end the kit itself."""

import contextlib
import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from judging import Attempt, Launch

HERE = Path(__file__).resolve().parent
# Each of these changes which image the driver takes, or whether it may compile one.
_STEERING_THE_DRIVER = (
    "CUDA_FORCE_PTX_JIT",
    "CUDA_FORCE_JIT",
    "CUDA_DISABLE_PTX_JIT",
    "CUDA_DISABLE_JIT",
    "CUDA_MODULE_LOADING",
)
_LINES_OF_OUTPUT = 12


class ProbeFailed(Exception):
    """The driver crashed or hung when it was asked for its GPU."""


@contextlib.contextmanager
def probed(timeout: float) -> Iterator[dict[str, Any]]:
    """Yield what probe.py says of the machine. It stays the driver's client until the end."""
    process = _start("probe.py", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout
    try:
        is_ready, _, _ = select.select([process.stdout], [], [], timeout)
        if not is_ready:
            raise ProbeFailed(f"The driver did not answer within {timeout:.0f} s.")
        try:
            machine = json.loads(process.stdout.readline())
        except ValueError:
            raise ProbeFailed("The process that asked the driver gave no answer.") from None
        yield machine
    finally:
        _end(process)


def attempt(site: Path, torches: Sequence[str], timeout: float, *, with_jit: bool) -> Attempt:
    """Launch the kernels of the wheel that is unpacked in `site`, in a process of their own."""
    if timeout <= 0:
        return Attempt(failure="The kit's time was up. Run this case by its name.")
    with tempfile.TemporaryDirectory(prefix="gpu-kit-") as directory:
        result, log = Path(directory, "result.json"), Path(directory, "log")
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            env = _environment(site, with_jit)
            process = _start("launch.py", site, result, *torches, env=env, **streams)
        failure = _wait(process, timeout)
        if not failure and not result.exists():
            failure = "Its process ended without a result."
        if failure:
            last_lines = log.read_text(errors="replace").splitlines()[-_LINES_OF_OUTPUT:]
            return Attempt(failure="\n".join([failure, *last_lines]))
        said = json.loads(result.read_bytes())
    launches = [Launch(**launch) for launch in said.pop("launches", [])]
    return Attempt(launches, **said)


def _environment(site: Path, with_jit: bool) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _STEERING_THE_DRIVER}
    env["CUDA_CACHE_DISABLE"] = "1"  # Code from an earlier JIT could pass for machine code.
    if not with_jit:
        env["CUDA_DISABLE_PTX_JIT"] = "1"
    if (site / "torch").is_dir() and "LD_LIBRARY_PATH" in env:
        # A real torch's libraries would be found before those of the stand-in.
        directories = env["LD_LIBRARY_PATH"].split(":")
        others = [each for each in directories if not os.path.exists(f"{each}/libc10.so")]
        env["LD_LIBRARY_PATH"] = ":".join(others)
    return env


def _start(script: str, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-X", "faulthandler", str(HERE / script), *map(str, arguments)]
    return subprocess.Popen(command, **options)


def _wait(process: subprocess.Popen[bytes], timeout: float) -> str | None:
    """Wait for a process, and return how it went wrong, if it did."""
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"Its process did not end within {timeout:.0f} s."
    finally:
        _end(process)
    if status < 0:
        return f"Its process was ended by signal {-status}."
    return f"Its process exited with {status}." if status else None


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    # A process that is stuck inside the driver may outlast even SIGKILL.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(3)
