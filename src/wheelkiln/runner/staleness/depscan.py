"""Scans depfiles, archives and sources for the files that a step depends on."""

import os
import re
from collections.abc import Set
from typing import NamedTuple

from wheelkiln.runner.staleness.contents import full_path

# One path in a Makefile rule, where a backslash escapes the next character.
_MAKE_WORD = re.compile(r"(?:\\.|[^\s\\])+", re.ASCII)
# A directive in which __has_include can have an effect. A comment may take it over several lines.
_DIRECTIVE = re.compile(
    rb"(?:#|%:)(?:\s|/\*.*?\*/)*(?P<name>if|elif|define)\b(?P<rest>(?:/\*.*?\*/|[^\n])*)", re.DOTALL
)
_SPLICE = re.compile(rb"\\[ \t]*\r?\n")
_PROBE = rb"__has_(?:include|include_next|embed)(?:__)?\b"
# The plain form, whose name no macro can change: __has_include(<name>) or __has_include("name").
_PLAIN_PROBE = re.compile(_PROBE + rb'\s*\(\s*[<"]([^>"\n\0]+)[>"]\s*\)')
_DEFINED = re.compile(rb"\bdefined\s*(?:\(\s*\w+\s*\)|\w+)")
_MACRO_CALL = re.compile(rb"\w\s*\(")
_BUILT_IN_MACRO = re.compile(rb"_\w+|linux|unix|i386")
# A header's name that leads out of the directories of the search, or into a hidden one.
_FAR_HEADER = re.compile(rb'[<"]((?:/|(?:[\w.+-]+/)*\.)[\w./+-]*\w)[>"]')
# The assembler's .incbin or .include, also inside a C string, but not a member of that name.
_ASSEMBLER_INCLUDE = re.compile(
    rb'\.inc(?:bin|lude)(?:(?<=\\[nt]\.incbin)|(?<=\\[nt]\.include)|(?<![\w\])]\.include))[\s\\"]++(?!=)'
)

_THIN_ARCHIVE_MAGIC = b"!<thin>\n"
_MEMBER_HEADER_BYTES = 60
_MEMBER_SIZE_FIELD = slice(48, 58)
_NAME_TABLE = b"//"
_SYMBOL_TABLES = (b"/ ", b"/SYM")


class UnlistedReads(NamedTuple):
    """What a source file makes the compiler look at, although no depfile lists it."""

    probed_headers: tuple[str, ...] = ()  # the names that a plain __has_include asks for
    has_computed_probes: bool = False  # whether it has any other use of __has_include
    # Some plain ones stand where macros are replaced, and ask for other names if these are macros.
    replaceable_words: tuple[str, ...] = ()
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


def parse_cython_depfile(root: str, text: str) -> set[str]:
    """Return the files that Cython's depfile lists. It has one a line, and escapes nothing.

    It names each by its way from the project. Those that lie outside are made absolute.
    """
    paths = set()
    for line in text.splitlines()[1:]:
        path = line.removesuffix(" \\").strip()
        paths.add(os.path.normpath(f"{root}/{path}") if path.startswith("../") else path)
    return paths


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


def scan_source(text: bytes) -> UnlistedReads:
    """Search the text of a source for reads that compilers leave out of their depfiles.

    This errs on the safe side. A use of __has_include that is not certain to ask for the name that
    stands beside it counts as computed, and only the preprocessor can tell what that one found.
    """
    has_assembler_include = bool(_ASSEMBLER_INCLUDE.search(text))
    if b"__has_" in text:
        text = _SPLICE.sub(b"", text)
    if b"__has_include" not in text and b"__has_embed" not in text:
        return UnlistedReads(has_assembler_include=has_assembler_include)

    names = []
    words = []
    has_computed_probes = False
    for directive in _DIRECTIVE.finditer(text):
        rest = _DEFINED.sub(b"", directive["rest"])
        is_definition = directive["name"] == b"define"
        if is_definition:  # It may give __has_include itself a value, for compilers that lack it.
            rest = re.sub(rb"^\s*\w+", b"", rest)
        if not re.search(_PROBE, rest):
            continue
        plain_names = _PLAIN_PROBE.findall(rest)
        names += plain_names
        others = _PLAIN_PROBE.sub(b"", rest)
        has_parameters = is_definition and rest.startswith(b"(")
        if has_parameters or re.search(_PROBE, others):
            has_computed_probes = True
        elif is_definition or _MACRO_CALL.search(others):
            words += re.findall(rb"\w+", b" ".join(plain_names))
    return UnlistedReads(
        probed_headers=tuple(map(os.fsdecode, names)),
        has_computed_probes=has_computed_probes or any(map(_BUILT_IN_MACRO.fullmatch, words)),
        replaceable_words=tuple(map(os.fsdecode, words)),
        has_assembler_include=has_assembler_include,
    )


def may_define(text: bytes, words: Set[str]) -> bool:
    """Return whether a source may define one of these words as a macro, or a flag in it may."""
    choices = "|".join(sorted(words)).encode()
    return any(
        re.search(start + rb"(?:%s)\b" % choices, text, re.DOTALL)
        for start in (rb"define(?:[\s\\]|/\*.*?\*/)+", rb"-D\s*")
    )


def find_far_headers(text: bytes) -> set[str]:
    """Return the names such as "../a.h", "/opt/a.h" and ".a.h" in the directives of a source.

    A macro may hand any of them to __has_include, and no listing of the search path shows them.
    """
    names: set[str] = set()
    for directive in _DIRECTIVE.finditer(_SPLICE.sub(b"", text)):
        names.update(map(os.fsdecode, _FAR_HEADER.findall(directive["rest"])))
    return {name for name in names if not name.startswith(("/dev/", "/proc/", "/sys/"))}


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
