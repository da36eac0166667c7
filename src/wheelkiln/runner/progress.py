"""Shows what Ninja says, in short, and explains a failure."""

import re
import sys
from typing import TextIO

from wheelkiln import console
from wheelkiln.errors import WheelkilnError
from wheelkiln.machine import Jobs
from wheelkiln.toolchain.libraries import KNOWN, tensorrt

_STATUS = re.compile(r"\[(\d+/\d+)\] (.*)")
_PACKAGES = "|".join(name for name, library in KNOWN.items() if library.is_python_package)
_MISSING_DEP = re.compile(rf"fatal error: '?({_PACKAGES})/\S+ (No such file|file not found)")
_KILLED = re.compile(
    r"Killed signal|^Killed$|signal 9\b|unable to execute command: Killed|\[code=137\]"
    r"|out of memory|memory exhausted|Cannot allocate memory"
)
_ERROR = re.compile(r"(?i)error\b[^:]{0,12}:|undefined (reference|symbol)|\.p(yx|xd|xi):\d+:\d+: ")
_HINTS = {
    "PyInit_.*version|version.*PyInit_|defines neither PyInit_": (
        "An extension's name must end in that of its PyInit_ function or PYBIND11_MODULE."
    ),
    "undefined reference to|undefined symbol:": (
        "A shared library must link all that it uses: add the source, or name the library in deps"
        " or linkopts. If the process provides the symbol, add -Wl,-z,undefs to linkopts."
    ),
    r"c10/cuda/impl/cuda_cmake_macros\.h.*(No such file|not found)": (
        "That header comes only with a CUDA build of torch. Install one, or name it with"
        " torch.version and torch.index."
    ),
    r"fatal error: '?Nv(Infer|Onnx)\w*\.h": tensorrt.WHERE_HEADERS_ARE,
    r"fatal error: '?cuda_runtime(_api)?\.h": "For that header, the target needs deps: [cudart].",
    "trampoline generated": (
        "A pointer to a nested function needs an executable stack, which glibc 2.41 refuses."
        " Make it an ordinary function, or add -Wl,-z,execstack to linkopts."
    ),
}
_STOPPED = tuple(f"ninja: build stopped: {why}" for why in ("subcommand failed", "cannot make"))
_WIDEST_LINE, _MOST_FOR_A_STEP = 400, 4000


class Progress:
    """One changing line on a terminal, and one line for each step in a file. `log` gets it all."""

    def __init__(self, log: TextIO) -> None:
        self._log, self._is_terminal = log, sys.stderr.isatty()
        self._ran_out_of_memory = self._has_failed = self._command_follows = False
        self._hint = self._first_error = ""
        self._shown = 0

    def show(self, line: str) -> None:
        self._log.write(console.without_secrets(line))
        line = line.rstrip("\n")
        if line.startswith(_STOPPED):
            return
        self.clear()
        if _STATUS.fullmatch(line):
            self._show_status(line)
        elif self._command_follows or line.startswith("FAILED: "):
            self._read(line if not self._command_follows else "")
            self._has_failed, self._command_follows = True, not self._command_follows
            console.note(line)
        else:
            self._read(line)
            self._show_output(line)

    def clear(self) -> None:
        if self._is_terminal:
            sys.stderr.write("\r\x1b[K")

    def failure(self, jobs: Jobs) -> WheelkilnError:
        if self._ran_out_of_memory:
            return WheelkilnError(
                "A compiler was killed, most likely for lack of memory.",
                f"Up to {jobs.total} ran at once, {jobs.cuda} of them for CUDA.",
                f"Run fewer:  --set jobs={max(1, jobs.total // 2)}",
                "or say what one CUDA job needs: --set cuda.job_memory=6G",
            )
        where = "The first error:" if self._first_error else "The command and its words are above."
        whole = f"The whole log: {self._log.name}"
        return WheelkilnError(f"The build failed. {where}", self._first_error, self._hint, whole)

    def _read(self, line: str) -> None:
        self._ran_out_of_memory |= bool(_KILLED.search(line))
        self._hint = self._hint or _hint_for(line)
        if self._has_failed and not self._first_error and _ERROR.search(line):
            self._first_error = _cut(line)

    def _show_status(self, line: str) -> None:
        self._shown = 0
        if self._is_terminal:
            sys.stderr.write(f"\x1b[?7l{line}\x1b[?7h")  # Cut at the window's edge, not wrapped.
            sys.stderr.flush()
        else:
            console.note(line)

    def _show_output(self, line: str) -> None:
        if self._shown <= _MOST_FOR_A_STEP:
            console.note(line := _cut(line))
            self._shown += len(line) + 1
            if self._shown > _MOST_FOR_A_STEP:
                console.note(f"... The rest of this step's output is in {self._log.name}")


def _cut(line: str) -> str:
    """From the middle: a long line starts with the place, and ends with the cause."""
    line, half = console.without_secrets(line), _WIDEST_LINE // 2
    return line if len(line) <= _WIDEST_LINE else f"{line[:half]} ... {line[-half:]}"


def _hint_for(line: str) -> str:
    if missing := _MISSING_DEP.search(line):
        return f"For that header, the target needs deps: [{missing[1]}] in wheelkiln.yaml."
    return next((hint for words, hint in _HINTS.items() if re.search(words, line)), "")
