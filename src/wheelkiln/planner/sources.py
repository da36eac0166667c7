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

# The names of sources that wheelkiln or a dependency adds to a target start with this.
EXTERNAL = "__external__/"

_LANGUAGES = {
    ".c": "c",
    ".S": "c",
    ".cc": "c++",
    ".cpp": "c++",
    ".cxx": "c++",
    ".c++": "c++",
    ".C": "c++",
    ".cu": "cuda",
    ".hip": "hip",
    ".pyx": "cython",
}
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".pxd", ".pxi")
_CYTHON_ASKS_FOR_CXX = r"(?m)^#\s*distutils\s*:\s*language\s*=\s*c\+\+"


class Source(NamedTuple):
    """One file to compile."""

    name: str  # as the project knows it
    path: str  # as a compiler gets it. A generated file lies in the build directory.
    language: str  # c, c++, cuda or hip. For Cython, it is the language to translate into.
    location: Location  # of the pattern that matched it

    @property
    def is_cython(self) -> bool:
        return self.name.endswith(".pyx")


# These are the sources of each target, by its name.
Sources = Mapping[str, list[Source]]


def sources_of(
    target: Target, root: Path, generated: Mapping[str, str], problems: Problems
) -> list[Source]:
    """Return the files that a target's `sources` match, in the order of the patterns.

    Headers are passed over, since compilers report those that they read. `generated` gives the real
    path of each generated file, by its name in the project.
    """
    sources: dict[str, Source] = {}
    for pattern in target.sources:
        for name in find_matches(root, pattern, generated, problems):
            language = _LANGUAGES.get(os.path.splitext(name)[1])
            if language:
                path = as_argument(generated.get(name, name))
                sources.setdefault(name, Source(name, path, language, pattern.location))
            elif not is_header(name):
                message = f"{name} is not a file that can be compiled."
                hint = f"Sources end in {', '.join(_LANGUAGES)}."
                problems.add(message, hint, at=pattern.location)
    for source in sources.values():
        if re.search(r"[\r\n]", source.name):
            message = f"{source.name!r} has a line break in its name."
            problems.add(message, "Rename it.", at=source.location)
    return _with_cython_languages(root, list(sources.values()))


def find_matches(
    root: Path, pattern: Located, generated: Mapping[str, str], problems: Problems
) -> list[str]:
    """Return the files that a pattern matches, generated ones too. Matching none is a problem."""
    literal = patterns.normal(pattern.text)
    if literal in generated:
        return [literal]
    names = patterns.expand(root, pattern.text)
    if generated and names != [literal]:
        is_matched = patterns.matcher([f"/{literal}"])
        names = sorted({*names, *filter(is_matched, generated)})
    if not names:
        message = f"{pattern.text} matches no file."
        problems.add(message, _hint_for_unmatched(root, pattern.text), at=pattern.location)
    return names


def is_header(name: str) -> bool:
    return name.endswith(_HEADERS)


def any_file_matches(root: Path, names: Iterable[str], regex: str) -> bool:
    """Return whether the text of any of these files matches. One that is yet to come does not."""
    for name in names:
        path = root / name
        if path.is_file() and re.search(regex.encode(), path.read_bytes()):
            return True
    return False


def as_argument(path: str) -> str:
    """Return a path in a form that no compiler takes for a flag or for a file of flags."""
    return f"./{path}" if path.startswith(("-", "@")) else path


def _with_cython_languages(root: Path, sources: list[Source]) -> list[Source]:
    """Return the sources with C or C++ chosen for each Cython file.

    It is C++ if the file asks for that, or if the target has other sources that are C++.
    """
    has_cxx = any(source.language in ("c++", "cuda", "hip") for source in sources)
    decided = []
    for source in sources:
        if source.is_cython:
            is_cxx = has_cxx or any_file_matches(root, [source.path], _CYTHON_ASKS_FOR_CXX)
            source = source._replace(language="c++" if is_cxx else "c")
        decided.append(source)
    return decided


def _hint_for_unmatched(root: Path, pattern: str) -> str:
    """Return the likeliest way to correct a pattern that matches no file."""
    if "\\" in pattern:
        return "Write paths with /, on every system."
    if (root / pattern).is_dir():
        return f"It is a directory: write {pattern.rstrip('/')}/*.cpp or the like."
    siblings = patterns.expand(root, posixpath.join(posixpath.dirname(pattern), "*"))
    hint = suggestion(pattern, siblings)
    if hint.startswith("Did you mean"):
        return hint
    return "Patterns start from the directory of wheelkiln.yaml, and ** crosses directories."
