"""What the system's libraries and Python define."""

import glob
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from wheelkiln.binary.dynamic import Dynamic, read_dynamic
from wheelkiln.binary.sections import Unreadable
from wheelkiln.wheel.policies import is_musl

# What every Python process has loaded, so a binary may use it without naming it.
_IN_PYTHON = ("libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1")
_BROUGHT_ALONG = {"libstdc++.so.6": ("libgcc_s.so.1", "libm.so.6")}
_DIRECTORIES = ("/usr/lib/*-linux-gnu*", "/lib/*-linux-gnu*", "/usr/lib64", "/lib64", "/usr/lib")


def look_up(symbol: str, libraries: Sequence[str], *, in_python: bool) -> tuple[bool, list[str]]:
    """Whether Python or these libraries define it, and those of them that could not be asked."""
    if in_python and re.match(r"_?Py[A-Z_]|PY_TIMEOUT_MAX$", symbol):
        return True, []
    along = (extra for name in libraries for extra in _BROUGHT_ALONG.get(name, ()))
    names = (*libraries, *along, *(_IN_PYTHON * in_python))
    copies = {name: None if is_musl(name) else _local_copy(name) for name in names}
    is_defined = any(copy and symbol in copy.exports for copy in copies.values())
    return is_defined, [name for name, copy in copies.items() if not copy]


@cache
def _local_copy(library: str) -> Dynamic | None:
    """For references without a version: a name does not say which library was to define it."""
    for path in (
        path for directory in _DIRECTORIES for path in glob.glob(f"{directory}/{library}")
    ):
        with suppress(OSError, Unreadable), open(path, "rb") as file:
            return read_dynamic(file)
    return None
