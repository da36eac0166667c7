"""The one module that starts subprocesses. No command passes through a shell."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.errors import ConfigError, WheelkilnError

Command = Sequence[str | Path]
Changes = Mapping[str, str | None]  # to this process's variables. None removes one.

_PR_SET_PDEATHSIG = 1


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return (self.stdout + self.stderr).strip()


def scripts_directory() -> str:
    return os.path.dirname(sys.executable)


def program(name: str) -> str:
    """A program that one of wheelkiln's dependencies installs, also with no environment active."""
    directories = os.pathsep.join((scripts_directory(), *os.get_exec_path()))
    if not (path := shutil.which(name, path=directories)):
        raise ConfigError(f"{name} was not found.", f"Install it: pip install {name}")
    return path


def run(command: Command, *, cwd: Path | None = None, env: Changes | None = None) -> Finished:
    """Run quietly."""
    # A quick question is not worth the slower start.
    with _start(command, cwd, env, subprocess.PIPE, ends_with_us=False) as child:
        stdout, stderr = child.communicate()
    return Finished(child.returncode, stdout, stderr)


def check(command: Command, *, cwd: Path | None = None, env: Changes | None = None) -> str:
    """Give the command's standard output, or raise with all that it said."""
    finished = run(command, cwd=cwd, env=env)
    if finished.status:
        raise WheelkilnError(
            f"This command failed with status {finished.status}:",
            console.typed(command),
            *finished.output.splitlines(),
        )
    return finished.stdout


def exchange(command: Command, text: str, *, cwd: Path, env: Changes) -> Finished:
    """Run quietly on `text`. Both ways, every byte of a file's name survives."""
    try:
        done = subprocess.run(
            command, input=os.fsencode(text), cwd=cwd, env=_changed(env), capture_output=True
        )
    except OSError as error:
        raise ConfigError(f"Cannot run {command[0]}: {error.strerror}.") from None
    return Finished(done.returncode, os.fsdecode(done.stdout), done.stderr.decode(errors="replace"))


def stream(
    command: Command,
    on_line: Callable[[str], object] | None = None,
    *,
    cwd: Path | None = None,
    env: Changes | None = None,
) -> int:
    """Hand each line of output to `on_line`, or to standard error. Gives the exit status."""
    with _start(command, cwd, env, subprocess.STDOUT) as child:
        for line in child.stdout or ():
            (on_line or sys.stderr.write)(line)
    return child.returncode


def output(command: Command, *, env: Changes | None = None) -> str:
    """Give its standard output. Its standard error is this process's own."""
    with _start(command, None, env, None, stdout=subprocess.PIPE) as child:
        return child.communicate()[0]


def attached(command: Command, *, cwd: Path | None = None, env: Changes | None = None) -> int:
    """Run with this process's own standard output and error. Gives the exit status."""
    with _start(command, cwd, env, None) as child:
        return child.wait()


@contextmanager
def _start(
    command: Command,
    cwd: Path | None,
    env: Changes | None,
    stderr: int | None,
    *,
    stdout: int | None = None,
    ends_with_us: bool = True,
) -> Iterator[subprocess.Popen[str]]:
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=_changed(env) if env else None,
            stdin=subprocess.DEVNULL,
            stdout=stdout if stderr is None else subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
            preexec_fn=_ending_with_this_process() if ends_with_us else None,
        )
    except OSError as error:
        raise ConfigError(f"Cannot run {command[0]}: {error.strerror}.") from None
    with child:
        try:
            yield child
        except BaseException:
            child.terminate()  # Not SIGKILL: Ninja must get the chance to end its compilers.
            child.communicate()
            raise


def _changed(changes: Changes) -> dict[str, str]:
    return {name: text for name, text in {**os.environ, **changes}.items() if text is not None}


def _ending_with_this_process() -> Callable[[], object] | None:
    """If wheelkiln is killed, Ninja must not go on in a directory that is no longer locked."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
