"""Tells a misspelt option of a CMake subproject from one that only this build has no use for."""

import re
from difflib import get_close_matches
from pathlib import Path

from wheelkiln import console
from wheelkiln.config import Target
from wheelkiln.errors import Problems
from wheelkiln.files import files_below

_CACHE_ENTRY = re.compile(r"^([\w.+-]+):(?:BOOL|STRING|PATH|FILEPATH)=", re.MULTILINE)
_LEAST_SIMILARITY = 0.85


def report_unused_options(target: Target, output: str, cmake_build_directory: Path) -> None:
    """Raise ConfigError for each misspelt option, and warn of the others that CMake did not use.

    `output` is what CMake printed while it configured. A project would build with the default of
    a misspelt option, and pip shows no warning.
    """
    unused = output.partition("variables were not used by the project:")[2].split()
    problems = Problems()
    for name, value in target.cmake_options.items():
        variable = name.partition(":")[0]  # A name may carry a type, as in NAME:BOOL.
        if variable not in unused:
            continue
        message = f"the CMake project of {target.name} does not use {name}."
        meant = _find_meant_option(variable, unused, cmake_build_directory)
        if meant:
            problems.add(message, f"Did you mean {meant}? If not, remove it.", at=value.location)
        else:
            console.warn(f"{value.location}: {message}")
    problems.raise_any()


def _find_meant_option(variable: str, unused: list[str], cmake_build_directory: Path) -> str | None:
    """Return the project's option of which an unused variable is a misspelling, or None."""
    cache = (cmake_build_directory / "CMakeCache.txt").read_text("utf-8", "replace")
    by_upper_case: dict[str, str] = {}
    for option in _CACHE_ENTRY.findall(cache):
        # CMake's own variables resemble each other, and are read only for some languages.
        if option not in unused and not option.startswith("CMAKE_"):
            by_upper_case[option.upper()] = option
    similar = get_close_matches(variable.upper(), by_upper_case, n=1, cutoff=_LEAST_SIMILARITY)
    source = re.search(r"^CMAKE_HOME_DIRECTORY:INTERNAL=(.+)", cache, re.MULTILINE)
    if not similar or not source or _is_mentioned(variable, Path(source[1])):
        return None
    return by_upper_case[similar[0]]


def _is_mentioned(variable: str, source: Path) -> bool:
    """Return whether a project's CMake files name a variable, as for another architecture."""
    word = re.compile(rf"\b{re.escape(variable)}\b")
    for file in files_below(source):
        is_cmake = file.name == "CMakeLists.txt" or file.suffix == ".cmake"
        if is_cmake and word.search(file.read_text("utf-8", "replace")):
            return True
    return False
