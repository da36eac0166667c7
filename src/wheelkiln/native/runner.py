"""Carries out a plan with Ninja."""

import json
import re
import sys

from wheelkiln import console, process
from wheelkiln.errors import WheelkilnError
from wheelkiln.files import write_if_changed
from wheelkiln.machine import Jobs
from wheelkiln.native import launcher, ninjafile
from wheelkiln.native.plan import Plan
from wheelkiln.native.stamps import stamped
from wheelkiln.toolchain.libraries import KNOWN

_STATUS = re.compile(r"\[(\d+/\d+)\] (.*)")
_PACKAGES = "|".join(name for name, library in KNOWN.items() if library.is_python_package)
_MISSING_DEP = re.compile(rf"fatal error: '?({_PACKAGES})/\S+ (No such file|file not found)")
_KILLED = re.compile(
    r"Killed signal|^Killed$|signal 9\b|unable to execute command: Killed|\[code=137\]"
    r"|out of memory|memory exhausted|Cannot allocate memory"
)


def execute(plan: Plan, jobs: Jobs) -> None:
    """The caller holds the build folder's lock."""
    ninja_file = f"{plan.folder}/build.ninja"
    files = {
        **plan.files,
        ninja_file: ninjafile.render(plan, jobs.cuda),
        f"{plan.folder}/compile_commands.json": json.dumps(plan.compile_commands()),
    }
    for path, text in files.items():
        write_if_changed(plan.root / path, text)
    if not plan.steps:
        return
    if cache := next(iter(plan.launchers.values()), ()):
        launcher.wake(cache, plan.env)
    before = launcher.counts(cache, plan.env) if cache else None
    progress = _Progress()
    command = (process.program("ninja"), "-f", ninja_file, f"-j{jobs.total}")
    env = {**plan.env, "NINJA_STATUS": "[%f/%t] "}
    try:
        with stamped(plan):
            status = process.stream(command, progress.show, cwd=plan.root, env=env)
    finally:
        progress.clear()
    if status:
        raise _failure(progress, jobs)
    if before and progress.did_work and (after := launcher.counts(cache, plan.env)):
        hits, misses = after.hits - before.hits, after.misses - before.misses
        console.note(f"Compiler cache: {hits} hits, {misses} misses")


class _Progress:
    """One changing line on a terminal, and one line for each step in a log."""

    def __init__(self) -> None:
        self.did_work = self.ran_out_of_memory = False
        self.hint = ""
        self._is_terminal = sys.stderr.isatty()

    def show(self, line: str) -> None:
        line = line.rstrip("\n")
        if line.startswith(("ninja: no work", "ninja: build stopped: subcommand failed")):
            return
        self.did_work = True
        self.ran_out_of_memory |= bool(_KILLED.search(line))
        self.hint = self.hint or _hint_for(line)
        self.clear()
        if self._is_terminal and _STATUS.fullmatch(line):
            sys.stderr.write(f"\x1b[?7l{line}\x1b[?7h")  # Cut at the window's edge, not wrapped.
            sys.stderr.flush()
        else:
            console.note(line)

    def clear(self) -> None:
        if self._is_terminal:
            sys.stderr.write("\r\x1b[K")


def _hint_for(line: str) -> str:
    if "PyInit_" in line and "version" in line:
        return "An extension's name must end in that of its PyInit_ function or PYBIND11_MODULE."
    if missing := _MISSING_DEP.search(line):
        return f"For that header, the target needs deps: [{missing[1]}] in wheelkiln.yaml."
    return ""


def _failure(progress: _Progress, jobs: Jobs) -> WheelkilnError:
    if progress.ran_out_of_memory:
        return WheelkilnError(
            "A compiler was killed, most likely for lack of memory.",
            f"Up to {jobs.total} ran at once, {jobs.cuda} of them for CUDA.",
            f"Run fewer:  --set jobs={max(1, jobs.total // 2)}",
            "or say what one CUDA job needs: --set cuda.job_memory=6G",
        )
    message = "The build failed. The command and the compiler's words are above."
    return WheelkilnError(message, progress.hint)
