"""Runs inside a generator or Cython, and lists the files that it read when it ends."""

import atexit
import json
import os
import sys
from contextlib import suppress
from typing import Any

_UNSEEN_READERS = (
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.fork",
    "os.spawn",
)
_report = os.environ.pop("WHEELKILN_TRACE")
_read: set[str] = set()
_written: set[str] = set()
_started: set[str] = set()


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _UNSEEN_READERS or event == "sqlite3.connect":
        _started.add(event)
    elif event in ("open", "os.listdir", "os.scandir") and not isinstance(arguments[0], int):
        # What imports read is taken from sys.modules, which names sources and not their bytecode.
        caller = sys._getframe().f_back
        if not (caller and caller.f_code.co_filename.startswith("<frozen importlib")):
            is_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
            (_written if is_writing else _read).add(
                os.path.abspath(os.fsdecode(arguments[0] or "."))
            )


def _write_report() -> None:
    namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    modules = [path for names in namespaces if isinstance(path := names.get("__file__"), str)]
    trace = {
        "modules": modules,
        "opened": list(_read - _written),
        "path": sys.path,
        "is_complete": not _started,
    }
    with open(_report, "w", encoding="ascii") as file:
        json.dump(trace, file)


def _step_aside() -> None:
    """The environment may have a sitecustomize of its own, as pip's isolated ones do."""
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]
    sys.path.remove(os.path.dirname(__file__))
    this = sys.modules.pop(__name__)
    with suppress(ImportError):
        __import__(__name__)
    sys.modules.setdefault(__name__, this)


_step_aside()
atexit.register(_write_report)
sys.addaudithook(_note)
