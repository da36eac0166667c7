"""Reads what glibc's loader says under LD_DEBUG: who asked for which library, and got which."""

import os
import re
from typing import NamedTuple

TOPICS = "files:libs"  # qemu would split them at a comma.
_REQUEST = re.compile(r"file=(.+) \[\d+\];  (needed|dynamically loaded) by (.*) \[\d+\]")
_TRIED = re.compile(r"  trying file=(.+)")
_PYTHON = re.compile(r"((lib)?python|_ctypes\.|_cffi_backend\.).*|")


class Load(NamedTuple):
    request: str  # a name or a path
    asker: str
    is_linked: bool  # and not asked for by dlopen
    path: str = ""  # if it was found

    @property
    def name(self) -> str:
        return os.path.basename(self.request)

    @property
    def is_for_python_code(self) -> bool:
        """By an import or through ctypes, and no part of the standard library."""
        is_by_python = not self.is_linked and _PYTHON.fullmatch(os.path.basename(self.asker))
        return bool(is_by_python) and "/lib-dynload/" not in self.request


def loads_in(log: str) -> list[Load]:
    """In order. The loader is silent about a library that it has already."""
    loads, tried = list[Load](), ""
    for line in (line.partition(":\t")[2] for line in log.splitlines()):
        if request := _REQUEST.fullmatch(line):
            loads.append(Load(request[1], request[3], request[2] == "needed"))
            tried = request[1]
        elif attempt := _TRIED.fullmatch(line):
            tried = attempt[1]
        elif loads and line.endswith(";  generating link map"):
            loads[-1] = loads[-1]._replace(path=tried)
    return loads
