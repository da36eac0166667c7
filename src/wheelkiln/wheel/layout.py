"""Where an installer puts a wheel's members, and which of them Python can import."""

import posixpath
import re
from collections.abc import Container, Iterable
from pathlib import PurePosixPath

_DATA_MEMBER = re.compile(r"[^/]+\.data/(?P<scheme>\w+)/(?P<path>.+)")
# Where each directory under NAME.data is installed, relative to site-packages.
_SCHEME_DIRECTORIES = {
    "purelib": ".",
    "platlib": ".",
    "scripts": "../../../bin",
    "data": "../../..",
}
# A path of identifiers, then perhaps a tag such as .abi3, and then .so or Windows's .pyd.
_EXTENSION = re.compile(r"(?P<module_path>(?:\w+/)*\w+)(?:\.[\w-]+)?\.(?:so|pyd)")
# six.py at the top, or an __init__.py at any depth
_MODULE_OR_PACKAGE = re.compile(r"(?P<module>\w+)\.py|(?P<package>\w+(?:/\w+)*)/__init__\.py")


def installed_path(member: str) -> str:
    """Return the path that a wheel's member has once installed, relative to site-packages."""
    match = _DATA_MEMBER.fullmatch(member)
    if not match or match["scheme"] not in _SCHEME_DIRECTORIES:
        return member
    directory = _SCHEME_DIRECTORIES[match["scheme"]]
    return posixpath.normpath(f"{directory}/{match['path']}")


def is_in_site_packages(member: str) -> bool:
    """Return whether a member is installed below site-packages, unlike a script or a header."""
    match = _DATA_MEMBER.fullmatch(member)
    return not match or match["scheme"] in ("purelib", "platlib")


def module_of(member: str, exports: Container[str]) -> str:
    """Return the import name of a wheel's member, or "" if it is no extension module.

    `exports` holds the member's symbols. The module demo._core must have PyInit__core or its like.
    """
    match = _EXTENSION.fullmatch(installed_path(member))
    if not match:
        return ""
    module = match["module_path"].removesuffix("/__init__").replace("/", ".")
    if any(function in exports for function in _init_functions(module)):
        return module
    return ""


def find_outermost_packages(members: Iterable[str]) -> dict[str, str]:
    """Return the top-level modules and the packages that lie in no other, each with its member.

    A package inside a namespace package counts too. The result is sorted by name.
    """
    members_by_path = {}
    for member in members:
        match = _MODULE_OR_PACKAGE.fullmatch(installed_path(member))
        if match:
            members_by_path[match["module"] or match["package"]] = member

    outermost = {}
    for path, member in members_by_path.items():
        is_nested = any(str(parent) in members_by_path for parent in PurePosixPath(path).parents)
        if not is_nested:
            outermost[path.replace("/", ".")] = member
    return dict(sorted(outermost.items()))


def _init_functions(module: str) -> tuple[str, str]:
    """Return the functions that Python looks for in an extension, such as PyInit__core."""
    _, _, name = module.rpartition(".")
    if name.isascii():
        return f"PyInit_{name}", f"PyModExport_{name}"
    encoded = name.encode("punycode").decode().replace("-", "_")  # as PEP 489 prescribes
    return f"PyInitU_{encoded}", f"PyModExportU_{encoded}"
