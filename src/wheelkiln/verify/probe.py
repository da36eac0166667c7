"""Imports a module or loads a library, as a script in the new environment, on any Python.

    probe.py OUTPUT SECONDS TARGET...

A target is a module to import or the path of a library to load. The last one is under test. Those
before it only prepare, and may fail. All that is printed goes to the file OUTPUT, and SIGALRM ends
the process after SECONDS.
"""

import os
import signal
import sys

# Code under test may end the process with status 0, so only this line shows that it passed.
FINISHED = "The probe has finished."

_STDOUT = 1
_STDERR = 2


def _import_or_load(target: str) -> None:
    """Load the library at an absolute path, or import the module of any other name."""
    if target.startswith("/"):
        import ctypes

        ctypes.CDLL(target)
    else:
        __import__(target)


def _main(output_path: str, seconds: str, *targets: str) -> None:
    """Import or load each target. If the last one raises, write its error and exit with 1."""
    # A file and not a pipe, which a process that the wheel's code leaves behind would keep open.
    output = os.open(output_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, _STDOUT)
    os.dup2(output, _STDERR)
    # The loader has read these by now. The wheel's code, and what it starts, must not see them.
    del os.environ["LD_DEBUG"]
    del os.environ["LD_DEBUG_OUTPUT"]
    del sys.argv[1:]
    signal.alarm(int(seconds))

    for number, target in enumerate(targets, 1):
        try:
            _import_or_load(target)
        except BaseException as error:
            is_under_test = number == len(targets)
            if is_under_test:
                os.write(output, f"{type(error).__name__}: {error}\n".encode(errors="replace"))
                os._exit(1)
    os.write(output, FINISHED.encode())


if __name__ == "__main__":
    _main(*sys.argv[1:])
