"""Finds the files and directories that depfiles, commands, sources and archives name."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from wheelkiln.runner.staleness.contents import located

_WORD = re.compile(r"(?:\\.|[^\s\\])+", re.ASCII)
_DIRECTORY_FLAG = re.compile(
    r"(?:-[ILB]|-isystem|-iquote|-idirafter|--(?:include|library)-\w+)=?(.+)"
)
_HAS_INCLUDE = re.compile(rb'__has_(?:include|include_next|embed)\s*\(\s*[<"]([^>"\n\0]+)')
_ASSEMBLER_READ = re.compile(rb'\.inc(?:bin|lude)[\s\\"]')
_LITERAL = re.compile(rb'(?="([^"\\\n\0]{1,1000})\\?")')


class Named(NamedTuple):
    files: tuple[str, ...] = ()
    directories: tuple[str, ...] = ()


class Mentions(NamedTuple):
    probed: tuple[str, ...] = ()  # Compilers do not list what __has_include looked for,
    assembler_reads: bool = False  # nor what the assembler opened.


def text_of(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def in_compiler_depfile(text: str) -> list[str]:
    """The prerequisites of the first rule. Objects' names hold no colon."""
    rule = text.replace("\\\n", " ").partition(":")[2].partition("\n")[0]
    return (
        [_unescaped(w) for w in _WORD.findall(rule)]
        if "\\" in rule or "$" in rule
        else rule.split()
    )


def in_linker_depfile(root: str, text: str) -> Iterator[str]:
    """Each file has a rule of its own. GNU ld escapes nothing, and lists temporary files too."""
    for word in set(re.findall(r"(?m)^(.+):$", text)):
        for path in {word, _unescaped(word)}:
            if os.path.isfile(located(root, path)):
                yield path


def in_thin_archive(root: str, path: str) -> list[str]:
    """Such an archive only names its members, in a table at its start."""
    with suppress(OSError), open(located(root, path), "rb") as file:
        if file.read(8) == b"!<thin>\n":
            while (header := file.read(60)).startswith((b"/ ", b"//", b"/SYM")):
                table = file.read((size := int(header[48:58])) + size % 2)
                if header.startswith(b"//"):
                    names = os.fsdecode(table).split("/\n")[:-1]
                    return [os.path.join(os.path.dirname(path), name) for name in names]
    return []


def in_argument(root: str, argument: str, depth: int = 0) -> Named:
    """Whatever the option, a piece of it that is a file's path is taken to be read."""
    words = _inner_words(root, argument) if depth < 8 else []
    inner = [in_argument(root, word, depth + 1) for word in words]
    pieces = {argument.removeprefix("@"), argument.partition("=")[2], *re.split("[,=]", argument)}
    files = [piece for piece in pieces if piece and os.path.isfile(located(root, piece))]
    directories = [match[1] for match in map(_DIRECTORY_FLAG.fullmatch, pieces) if match]
    if argument and not files and not argument.startswith(("-", "@")):
        directories.append(argument)  # as after -isystem
    return Named(
        (*files, *(file for named in inner for file in named.files)),
        (*directories, *(directory for named in inner for directory in named.directories)),
    )


def in_source(path: str) -> Mentions:
    with suppress(OSError), open(path, "rb") as file:
        text = file.read()
        probed = map(os.fsdecode, _HAS_INCLUDE.findall(text) if b"__has_" in text else ())
        return Mentions(tuple(probed), bool(_ASSEMBLER_READ.search(text)))
    return Mentions()


def literals(text: bytes) -> set[str]:
    """Any of them may reach .incbin through a macro."""
    return set(map(os.fsdecode, _LITERAL.findall(text)))


def _inner_words(root: str, argument: str) -> list[str]:
    with suppress(OSError, ValueError):
        if argument.startswith("@"):
            return shlex.split(text_of(located(root, argument[1:])))
        if argument.startswith("-Xcompiler="):
            return shlex.split(re.sub(r"\\(.)", r"\1", argument.partition("=")[2]))
    return argument.split(",")[1:] if re.match("-W[lap],", argument) else []


def _unescaped(word: str) -> str:
    return re.sub(r"\\([ \t#:])", r"\1", word).replace("$$", "$")


def in_header_list(text: str) -> set[str]:
    """Of clang's -header-include-file, which escapes a path as a C string."""
    return {re.sub(r"\\(.)", r"\1", line).removeprefix("./") for line in text.splitlines()}
