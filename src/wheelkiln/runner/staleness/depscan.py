"""Scans depfiles, archives and sources for the files that a step depends on."""

import os
import re
from typing import NamedTuple

from wheelkiln.runner.staleness.contents import full_path

# One path in a Makefile rule, where a backslash escapes the next character.
_MAKE_WORD = re.compile(r"(?:\\.|[^\s\\])+", re.ASCII)
# The name in __has_include(<name>), __has_include_next("name") or __has_embed("name").
_HAS_INCLUDE = re.compile(rb'__has_(?:include|include_next|embed)\s*\(\s*[<"]([^>"\n\0]+)')
# The assembler's .incbin or .include, also inside a C string.
_ASSEMBLER_INCLUDE = re.compile(rb'\.inc(?:bin|lude)[\s\\"]')
# The text between any two quotes, of which the second may be escaped. The lookahead lets
# matches overlap, so it does not matter which quote opens a string and which closes one.
_QUOTED_TEXT = re.compile(rb'(?="([^"\\\n\0]{1,1000})\\?")')

_THIN_ARCHIVE_MAGIC = b"!<thin>\n"
_MEMBER_HEADER_BYTES = 60
_MEMBER_SIZE_FIELD = slice(48, 58)
_NAME_TABLE = b"//"
_SYMBOL_TABLES = (b"/ ", b"/SYM")


class UnlistedReads(NamedTuple):
    """What a source file makes the compiler look at, although no depfile lists it."""

    probed_headers: tuple[str, ...] = ()  # the names that __has_include asks for
    has_assembler_include: bool = False  # whether .incbin or .include opens further files


def read_text(path: str) -> str:
    """Return a file's text, decoded as file names are, so that every path in it survives."""
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def parse_compiler_depfile(text: str) -> list[str]:
    """Return the files that a compiler's depfile lists: the prerequisites of its first rule."""
    unwrapped = text.replace("\\\n", " ")
    after_target = unwrapped.partition(":")[2]  # The name of an object holds no colon.
    prerequisites = after_target.partition("\n")[0]
    if "\\" not in prerequisites and "$" not in prerequisites:
        return prerequisites.split()  # Nothing is escaped, and this is much faster.
    return [_unescape_make_word(word) for word in _MAKE_WORD.findall(prerequisites)]


def parse_linker_depfile(root: str, text: str) -> set[str]:
    """Return the files that a linker's depfile lists, as far as they exist.

    Each file has an empty rule of its own there. GNU ld escapes nothing, so both readings of a
    name are tried. It also lists temporary files, which are gone by now.
    """
    files = set()
    for target in set(re.findall(r"(?m)^(.+):$", text)):
        for path in {target, _unescape_make_word(target)}:
            if os.path.isfile(full_path(root, path)):
                files.add(path)
    return files


def parse_header_list(text: str) -> set[str]:
    """Return the paths in clang's list of included headers, one a line, escaped as C strings."""
    paths = set()
    for line in text.splitlines():
        paths.add(remove_backslashes(line).removeprefix("./"))
    return paths


def list_thin_archive(root: str, path: str) -> list[str]:
    """Return the paths of a thin archive's members, or none for any other file.

    A thin archive does not hold its members. It only names them, in a table at its start.
    """
    try:
        names = _read_thin_archive_names(full_path(root, path))
    except OSError:
        return []
    return [os.path.join(os.path.dirname(path), name) for name in names]


def scan_source(path: str) -> UnlistedReads:
    """Search a source or header for reads that compilers leave out of their depfiles."""
    try:
        with open(path, "rb") as file:
            text = file.read()
    except OSError:
        return UnlistedReads()
    probed = _HAS_INCLUDE.findall(text) if b"__has_" in text else []
    return UnlistedReads(
        probed_headers=tuple(os.fsdecode(name) for name in probed),
        has_assembler_include=bool(_ASSEMBLER_INCLUDE.search(text)),
    )


def find_quoted_strings(text: bytes) -> set[str]:
    """Return all that stands in double quotes. Any of it may reach .incbin through a macro."""
    return {os.fsdecode(string) for string in _QUOTED_TEXT.findall(text)}


def remove_backslashes(text: str) -> str:
    """Replace each backslash and the character that follows it by that character."""
    return re.sub(r"\\(.)", r"\1", text)


def _read_thin_archive_names(path: str) -> list[str]:
    """Return the names in a thin archive's table of members, or none for any other file."""
    with open(path, "rb") as file:
        if file.read(len(_THIN_ARCHIVE_MAGIC)) != _THIN_ARCHIVE_MAGIC:
            return []
        while True:
            header = file.read(_MEMBER_HEADER_BYTES)
            if not header.startswith((_NAME_TABLE, *_SYMBOL_TABLES)):
                return []
            size = int(header[_MEMBER_SIZE_FIELD])
            table = file.read(size + size % 2)  # A table is padded to an even length.
            if header.startswith(_NAME_TABLE):
                return os.fsdecode(table).split("/\n")[:-1]


def _unescape_make_word(word: str) -> str:
    """Return the path that a word of a Makefile rule stands for."""
    return re.sub(r"\\([ \t#:])", r"\1", word).replace("$$", "$")
