"""Where an installer puts a wheel's members, and which of them Python can import."""

import posixpath
import re
from collections.abc import Container

_DATA = re.compile(r"[^/]+\.data/(\w+)/(.+)")
_FROM_SITE = {"purelib": ".", "platlib": ".", "scripts": "../../../bin", "data": "../../.."}
_EXTENSION = re.compile(r"((?:\w+/)*\w+)(?:\.[\w-]+)?\.so")


def installed_path(member: str) -> str:
    """From site-packages."""
    if (data := _DATA.fullmatch(member)) and data[1] in _FROM_SITE:
        return posixpath.normpath(f"{_FROM_SITE[data[1]]}/{data[2]}")
    return member


def module_of(member: str, exports: Container[str]) -> str:
    """The name that imports this binary, or nothing if it is no extension."""
    if not (found := _EXTENSION.fullmatch(installed_path(member))):
        return ""
    module = found[1].removesuffix("/__init__").replace("/", ".")
    name = module.rpartition(".")[2]
    ending = f"_{name}" if name.isascii() else f"U_{name.encode('punycode').decode()}"
    hooks = (f"{hook}{ending.replace('-', '_')}" for hook in ("PyInit", "PyModExport"))
    return module if any(hook in exports for hook in hooks) else ""
