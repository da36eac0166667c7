"""Reads what glibc's loader logs under LD_DEBUG: who asked for which library, and got which."""

import os
import re
from typing import NamedTuple

# The value of LD_DEBUG. A colon joins the topics, because qemu would split them at a comma.
TOPICS = "files:libs"

# file=libz.so.1 [0];  needed by /env/demo/_core.so [0]
_REQUEST = re.compile(
    r"file=(?P<request>.+) \[\d+\];"
    r"  (?P<how>needed|dynamically loaded) by (?P<requester>.*) \[\d+\]"
)
_TRYING_FILE = re.compile(r"  trying file=(?P<path>.+)")
_FOUND_SUFFIX = ";  generating link map"
# The binaries that call dlopen on behalf of Python code.
_PYTHON_BINARY = re.compile(r"((lib)?python|_ctypes\.|_cffi_backend\.).*")


class Load(NamedTuple):
    """One request to the loader for a library, and its result."""

    request: str  # a name or a path
    requester: str  # the path of the binary that asked. It is empty if the loader names none.
    is_linked: bool  # as opposed to asked for with dlopen
    path: str | None = None  # where the library was found, if it was

    @property
    def name(self) -> str:
        """The file name of the library that was asked for."""
        return os.path.basename(self.request)

    @property
    def is_for_python_code(self) -> bool:
        """Whether an import, ctypes or cffi asked for it, and it is no standard-library module."""
        if self.is_linked or "/lib-dynload/" in self.request:
            return False
        requester_name = os.path.basename(self.requester)
        return not requester_name or bool(_PYTHON_BINARY.fullmatch(requester_name))


def parse_loads(log: str) -> list[Load]:
    """Return the requests in the loader's log, in order.

    The loader is silent about a library that it has loaded already.
    """
    loads: list[Load] = []
    last_tried = None
    for line in log.splitlines():
        message = line.partition(":\t")[2]  # A process ID comes first.
        request = _REQUEST.fullmatch(message)
        attempt = _TRYING_FILE.fullmatch(message)
        if request:
            is_linked = request["how"] == "needed"
            loads.append(Load(request["request"], request["requester"], is_linked))
            last_tried = request["request"]  # A path is opened without any search.
        elif attempt:
            last_tried = attempt["path"]
        elif loads and message.endswith(_FOUND_SUFFIX):
            loads[-1] = loads[-1]._replace(path=last_tried)
    return loads
