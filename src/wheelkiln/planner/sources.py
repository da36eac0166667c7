"""Turns a target's source patterns into files, each with its language."""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from wheelkiln import patterns
from wheelkiln.config import Target
from wheelkiln.errors import Located, Location, Problems, suggestion
from wheelkiln.patterns import normal

_LANGUAGES = {
    **dict.fromkeys((".c", ".S"), "c"),
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++"),
    ".cu": "cuda",
    ".hip": "hip",
    ".pyx": "cython",
}
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".pxd", ".pxi")


class Source(NamedTuple):
    name: str  # as the project knows it
    path: str  # which differs for a generated file
    language: str
    location: Location


Sources = Mapping[str, list[Source]]  # by target


def sources_of(
    target: Target, root: Path, generated: Mapping[str, str], problems: Problems
) -> list[Source]:
    """In the order of the patterns. Headers are passed over: compilers report those they read."""
    sources: dict[str, Source] = {}
    for pattern in target.sources:
        for name in matches(root, pattern, generated, problems):
            if language := _LANGUAGES.get(os.path.splitext(name)[1]):
                path = as_argument(generated.get(name, name))
                sources.setdefault(name, Source(name, path, language, pattern.location))
            elif not is_header(name):
                hint = f"Sources end in {', '.join(_LANGUAGES)}."
                message = f"{name} is not a file that can be compiled."
                problems.add(message, hint, at=pattern.location)
    for source in sources.values():
        if re.search(r"[\r\n]", source.name):
            message = f"{source.name!r} has a line break in its name."
            problems.add(message, "Rename it.", at=source.location)
    has_cxx = any(source.language in ("c++", "cuda", "hip") for source in sources.values())
    return [
        source._replace(language="c++" if has_cxx or _asks_for_cxx(root / source.path) else "c")
        if source.language == "cython"
        else source
        for source in sources.values()
    ]


def is_header(name: str) -> bool:
    return name.endswith(_HEADERS)


def any_holds(root: Path, names: Iterable[str], regex: str) -> bool:
    """A file that is not there yet, as a generated one, holds nothing."""
    paths = (root / name for name in names)
    return any(path.is_file() and re.search(regex.encode(), path.read_bytes()) for path in paths)


def _asks_for_cxx(pyx: Path) -> bool:
    directive = rb"(?m)^#\s*distutils\s*:\s*language\s*=\s*c\+\+"
    return pyx.exists() and bool(re.search(directive, pyx.read_bytes()))


def matches(
    root: Path, pattern: Located, generated: Mapping[str, str], problems: Problems
) -> list[str]:
    names = patterns.expand(root, pattern.text)
    if (literal := normal(pattern.text)) in generated:
        names = [literal]
    elif generated and names != [literal]:
        is_meant = patterns.matcher([f"/{literal}"])
        names = sorted({*names, *filter(is_meant, generated)})
    if not names:
        message = f"{pattern.text} matches no file."
        problems.add(message, _way_out(root, pattern.text), at=pattern.location)
    return names


def as_argument(path: str) -> str:
    return f"./{path}" if path.startswith(("-", "@")) else path


def _way_out(root: Path, pattern: str) -> str:
    if "\\" in pattern:
        return "Write paths with /, on every system."
    if (root / pattern).is_dir():
        return f"It is a directory: write {pattern.rstrip('/')}/*.cpp or the like."
    neighbours = patterns.expand(root, posixpath.join(posixpath.dirname(pattern), "*"))
    if neighbours and (hint := suggestion(pattern, neighbours)).startswith("Did"):
        return hint
    return "Patterns start from the directory of wheelkiln.yaml, and ** crosses directories."
