"""Shows what Ninja prints, in short, and explains a failed build."""

import re
import sys
from typing import TextIO

from wheelkiln import console
from wheelkiln.errors import WheelkilnError
from wheelkiln.machine import Jobs
from wheelkiln.toolchain.libraries import KNOWN, tensorrt

# With this as NINJA_STATUS, Ninja announces a step as "[3/20] compile a.c".
STATUS_FORMAT = "[%f/%t] "
_STATUS_LINE = re.compile(r"\[\d+/\d+\] (?P<title>.*)")

# Ninja's last line after a failure, which says less than wheelkiln's own message.
_BUILD_STOPPED = ("ninja: build stopped: subcommand failed", "ninja: build stopped: cannot make")

# How compilers, shells and Ninja report a process that was killed or could not allocate.
_OUT_OF_MEMORY = re.compile(
    r"Killed signal|^Killed$|signal 9\b|unable to execute command: Killed|\[code=137\]"
    r"|out of memory|memory exhausted|Cannot allocate memory"
)
_ERROR_LINE = re.compile(
    r"error\b[^:]{0,12}:"  # a compiler
    r"|undefined (reference|symbol)"  # a linker
    r"|\.p(yx|xd|xi):\d+:\d+: ",  # Cython
    re.IGNORECASE,
)

# A header such as numpy/arrayobject.h was not found, in the words of gcc or of clang.
_PYTHON_PACKAGES = "|".join(name for name, library in KNOWN.items() if library.is_python_package)
_MISSING_PACKAGE_HEADER = re.compile(
    rf"fatal error: '?(?P<package>{_PYTHON_PACKAGES})/\S+ (No such file|file not found)"
)
_HINTS_BY_PATTERN = {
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
    r"fatal error: '?Nv(Infer|Onnx)\w*\.h": tensorrt.HEADERS_HINT,
    r"fatal error: '?cuda_runtime(_api)?\.h": "For that header, the target needs deps: [cudart].",
    "trampoline generated": (
        "A pointer to a nested function needs an executable stack, which glibc 2.41 refuses."
        " Make it an ordinary function, or add -Wl,-z,execstack to linkopts."
    ),
}

_MOST_CHARACTERS_PER_LINE = 400
_MOST_CHARACTERS_PER_STEP = 4000

# Escape sequences for a terminal.
_ERASE_LINE = "\r\x1b[K"
_WRAPPING_OFF = "\x1b[?7l"
_WRAPPING_ON = "\x1b[?7h"


def parse_step_title(line: str) -> str | None:
    """Return "compile a.c" for Ninja's line "[3/20] compile a.c", and None for other output."""
    match = _STATUS_LINE.match(line)
    return match["title"] if match else None


class Progress:
    """Displays Ninja's output for one plan, and watches it for the cause of a failure.

    A terminal gets one status line that changes, and a file gets one line for each step. Long
    output is cut, but `transcript` gets all of it.
    """

    def __init__(self, transcript: TextIO) -> None:
        self._transcript = transcript
        self._is_terminal = sys.stderr.isatty()
        self._characters_shown = 0  # of the current step's output
        self._has_failed = False
        self._next_line_is_command = False
        self._ran_out_of_memory = False
        self._first_error: str | None = None
        self._hint: str | None = None

    def show(self, line: str) -> None:
        """Write one line of Ninja's output to the transcript, and display it as fits its kind."""
        self._transcript.write(console.without_secrets(line))
        line = line.rstrip("\n")
        if line.startswith(_BUILD_STOPPED):
            return
        self.clear_status_line()
        if parse_step_title(line) is not None:
            self._show_status(line)
        elif self._next_line_is_command:
            # The command that failed is shown whole, and is not searched for causes.
            self._next_line_is_command = False
            console.note(line)
        elif line.startswith("FAILED: "):
            self._look_for_causes(line)
            self._has_failed = True
            self._next_line_is_command = True
            console.note(line)
        else:
            self._look_for_causes(line)
            self._show_step_output(line)

    def clear_status_line(self) -> None:
        """Erase the status line, if the output is a terminal."""
        if self._is_terminal:
            sys.stderr.write(_ERASE_LINE)

    def explain_failure(self, jobs: Jobs) -> WheelkilnError:
        """Return the error for a failed run of Ninja, with the cause that its output showed."""
        if self._ran_out_of_memory:
            return WheelkilnError(
                "A compiler was killed, most likely for lack of memory.",
                f"Up to {jobs.total} ran at once, {jobs.cuda} of them for CUDA.",
                f"Run fewer:  --set jobs={max(1, jobs.total // 2)}",
                "or say what one CUDA job needs: --set cuda.job_memory=6G",
            )
        details = []
        if self._first_error:
            message = "The build failed. The first error:"
            details.append(self._first_error)
        else:
            message = "The build failed. The command and its words are above."
        if self._hint:
            details.append(self._hint)
        details.append(f"The whole log: {self._transcript.name}")
        return WheelkilnError(message, *details)

    def _look_for_causes(self, line: str) -> None:
        """Remember what a line says about a failure: lack of memory, a hint, or the first error."""
        if _OUT_OF_MEMORY.search(line):
            self._ran_out_of_memory = True
        if not self._hint:
            self._hint = _find_hint(line)
        if self._has_failed and not self._first_error and _ERROR_LINE.search(line):
            self._first_error = _shorten(line)

    def _show_status(self, line: str) -> None:
        """Display the line that announces a step, and start counting that step's output."""
        self._characters_shown = 0
        if self._is_terminal:
            # The line is cut at the window's edge, so that erasing one row removes all of it.
            sys.stderr.write(f"{_WRAPPING_OFF}{line}{_WRAPPING_ON}")
            sys.stderr.flush()
        else:
            console.note(line)

    def _show_step_output(self, line: str) -> None:
        """Display a line that a step printed, unless that step has printed too much already."""
        if self._characters_shown > _MOST_CHARACTERS_PER_STEP:
            return
        line = _shorten(line)
        console.note(line)
        self._characters_shown += len(line) + 1
        if self._characters_shown > _MOST_CHARACTERS_PER_STEP:
            console.note(f"... The rest of this step's output is in {self._transcript.name}")


def _shorten(line: str) -> str:
    """Return the line with secrets masked, and without its middle if it is long.

    The ends stay, because a long line starts with the place and ends with the cause.
    """
    line = console.without_secrets(line)
    if len(line) <= _MOST_CHARACTERS_PER_LINE:
        return line
    half = _MOST_CHARACTERS_PER_LINE // 2
    return f"{line[:half]} ... {line[-half:]}"


def _find_hint(line: str) -> str | None:
    """Return advice if the line is a compiler's or linker's error with a known fix."""
    missing = _MISSING_PACKAGE_HEADER.search(line)
    if missing:
        return f"For that header, the target needs deps: [{missing['package']}] in wheelkiln.yaml."
    for pattern, hint in _HINTS_BY_PATTERN.items():
        if re.search(pattern, line):
            return hint
    return None
