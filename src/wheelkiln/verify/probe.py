"""Runs in the new environment, on any Python: probe.py OUTPUT SECONDS STEP...

A step is a module to import or the path of a library to load. All but the last only prepare.
"""

import os
import signal
import sys

FINISHED = "The probe has finished."


def _take(step: str) -> None:
    if step.startswith("/"):
        import ctypes

        ctypes.CDLL(step)
    else:
        __import__(step)


def _main(output: str, seconds: str, *steps: str) -> None:
    # A process that the wheel's code leaves behind would keep a pipe open.
    file = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(file, 1)
    os.dup2(file, 2)
    del os.environ["LD_DEBUG"], os.environ["LD_DEBUG_OUTPUT"], sys.argv[1:]
    signal.alarm(int(seconds))
    for number, step in enumerate(steps, 1):
        try:
            _take(step)
        except BaseException as error:
            if number == len(steps):
                os.write(file, f"{type(error).__name__}: {error}\n".encode(errors="replace"))
                os._exit(1)
    os.write(file, FINISHED.encode())


if __name__ == "__main__":
    _main(*sys.argv[1:])
