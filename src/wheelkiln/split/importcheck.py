"""Makes an import fail with the name of a part whose files are missing, or are another build's.

The loader does that for libraries and for GPU code. Only files that moved as they are need this.
"""

import codecs
import io
import tokenize
from collections.abc import Iterable, Mapping

from wheelkiln.wheel.layout import installed_path
from wheelkiln.wheel.names import WheelName

_MODULE = '''\
"""Stops the import of {project} unless all files of its parts are installed."""

import os
import sys

# The file in which each part lists its files, by the requirement that installs the part.
_LISTS = {lists!a}


def _exists(path):
    if os.path.exists(os.path.join(os.path.dirname(__file__), path)):
        return True
    import sysconfig  # Some systems keep purelib and platlib apart.

    places = map(sysconfig.get_path, ("purelib", "platlib"))
    return any(os.path.exists(os.path.join(place, path)) for place in places)


def _is_installed(listing):
    try:
        with open(os.path.join(os.path.dirname(__file__), listing), encoding="utf-8") as file:
            paths = file.read().split("\\n")
    except FileNotFoundError:
        return False
    return all(map(_exists, paths))


def _check():
    broken = [part for part, listing in _LISTS.items() if not _is_installed(listing)]
    if broken:
        raise ImportError(
            "{project} lacks files of its part " + " and ".join(broken) + ". To mend that, run:\\n"
            "  pip install --force-reinstall --no-deps " + " ".join(_LISTS)
        )


if not getattr(sys, "frozen", False):  # A frozen program has only the files that it was given.
    _check()
'''
_BEFORE_A_STATEMENT = (tokenize.ENCODING, tokenize.COMMENT, tokenize.NL)


def name_module(wheel: WheelName) -> str:
    """Return the name of the top-level module that checks a wheel's parts."""
    return f"_{wheel.stem.partition('-')[0]}_parts"


def format_module(wheel: WheelName, lists: Mapping[str, str]) -> bytes:
    """Return that module's source. `lists` has the member that lists each part's files."""
    return _MODULE.format(project=wheel.project, lists=dict(lists)).encode()


def format_list(members: Iterable[str]) -> bytes:
    """Return the list of a part's files, by their paths in site-packages."""
    return "\n".join(sorted(map(installed_path, members))).encode()


def with_check(source: bytes, module: str) -> bytes:
    """Return a module's source with a line that imports `module`, as early as Python allows."""
    line = f"import {module}; del {module}  # wheelkiln split added this line.\n".encode()
    lines = io.BytesIO(source).readlines()
    try:
        position = _find_first_statement(source)
    except (SyntaxError, UnicodeDecodeError, tokenize.TokenError):
        return source  # Nobody can import it anyway.
    if position is None:
        return source + b"\n" + line
    if position == 0 and source.startswith(codecs.BOM_UTF8):
        return codecs.BOM_UTF8 + line + source.removeprefix(codecs.BOM_UTF8)
    return b"".join((*lines[:position], line, *lines[position:]))


def _find_first_statement(source: bytes) -> int | None:
    """Return the index of the first line of code after any docstring and __future__ imports.

    Only that much is read, so the rest may be for a later Python than this one.
    """
    statement: list[tokenize.TokenInfo] = []
    for token in tokenize.tokenize(io.BytesIO(source).readline):
        if token.type in _BEFORE_A_STATEMENT:
            continue
        statement.append(token)
        if len(statement) == 2 and not _must_come_first(*statement):
            row, _column = statement[0].start
            return row - 1
        if token.type == tokenize.NEWLINE:
            statement = []
    return None


def _must_come_first(first: tokenize.TokenInfo, second: tokenize.TokenInfo) -> bool:
    """Return whether a statement that starts so may be a docstring or a __future__ import."""
    if first.string == "(":
        return second.type == tokenize.STRING or second.string == "("
    return first.type == tokenize.STRING or (first.string, second.string) == ("from", "__future__")
