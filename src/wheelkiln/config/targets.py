"""Libraries and extensions, as wheelkiln.yaml declares them and as one build sees them."""

import re
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from wheelkiln.config import arguments, definitions, filters, values
from wheelkiln.config.shapes import (
    CONTROL_CHARACTERS,
    Boolean,
    Field,
    ListOf,
    Named,
    Record,
    located_text,
)
from wheelkiln.config.subprojects import CMakePart, CMakeShape
from wheelkiln.errors import Located, Location

# These keys may stand in a target itself, and under each of its `when` conditions.
_CONDITIONAL_FIELDS = {
    "sources": Field(
        values.PATTERNS, "C, C++, CUDA and HIP files, as globs. Each must match a file."
    ),
    "prebuilt": Field(values.PATTERNS, "Archives to link, and shared libraries to link and ship."),
    "cmake": Field(CMakeShape(), "A project that CMake builds. What it installs is linked."),
    "include_dirs": Field(values.PATHS, "Header directories. They reach dependents."),
    "defines": Field(definitions.Macros(), "Macros. They reach dependents."),
    "copts": Field(arguments.Flags(), "Flags for its own C, C++ and the host side of its CUDA."),
    "cxxopts": Field(arguments.Flags(), "Flags for its own C++."),
    "precompiled_header": Field(
        located_text(
            "a header such as torch/extension.h, with no <>", rf'[^"<>\\{CONTROL_CHARACTERS}]+'
        ),
        "A header, such as torch/extension.h, that is compiled once for all of its C++ sources.",
    ),
    "linkopts": Field(arguments.Flags(), "Flags for linking. They reach dependents."),
    "deps": Field(
        values.NAMES, "Libraries of the project, known libraries, or names for pkg-config."
    ),
    "capabilities": Field(values.Capabilities(), "The only GPUs that its CUDA code suits."),
    "forbid_deps": Field(
        filters.LIBRARY_NAMES, "Libraries that it must not reach. cuda means any of CUDA's."
    ),
    "exports": Field(
        ListOf(
            located_text(
                "a symbol as nm shows it, or a pattern such as _ZN4fast*", r"(?a)[\w*?$.]+"
            ),
            "a list of symbols",
        ),
        "Symbols that it must export, and patterns of those that it may. It exports no others.",
    ),
}
_WHEN = Field(
    Named(
        located_text("one condition, or not and one condition", r"(not +)?\S+"),
        Record(**_CONDITIONAL_FIELDS),
    ),
    "More of these keys, for builds of which a condition is true: cuda, rocm, tensorrt, the mode,"
    " the CPU or an applied config's name. `not CONDITION` is the opposite.",
)
EXTENSION = Record(**_CONDITIONAL_FIELDS, when=_WHEN)
LIBRARY = Record(
    **EXTENSION.fields,
    shared=Field(Boolean(), "Libraries only: ship it as a shared library of its own."),
)
# Under `when`, these keys replace the target's own value. All others add to it.
_REPLACED_BY_WHEN = ("capabilities", "precompiled_header")
# It matches the packages that start a library's name, each with its dot. A dot ends a package's
# name, unless it is one of a version, as in zstd-1.5 or lua5.4.
_LEADING_PACKAGES = re.compile(r"(?:[^\W\d]\w*(?!(?<=\d)\.\d|\.\d+\b)\.)*")


def split_library_name(name: str) -> tuple[list[str], str]:
    """Return the packages that a library's name starts with, and NAME in its file libNAME.so.

    acme.demo.core gives (["acme", "demo"], "core"), and zstd-1.5 gives ([], "zstd-1.5").
    """
    stem = _LEADING_PACKAGES.sub("", name, count=1)
    *packages, _after_last_dot = name.removesuffix(stem).split(".")
    return packages, stem


class Target(NamedTuple):
    """A target is a library or extension in one build, with its true `when` parts joined in."""

    name: str
    location: Location
    is_extension: bool
    shared: bool = False
    sources: tuple[Located, ...] = ()
    include_dirs: tuple[Located, ...] = ()
    defines: Mapping[str, str | None] = {}
    copts: tuple[Located, ...] = ()
    cxxopts: tuple[Located, ...] = ()
    linkopts: tuple[Located, ...] = ()
    deps: tuple[Located, ...] = ()
    capabilities: tuple[str, ...] = ()
    forbid_deps: tuple[Located, ...] = ()
    exports: tuple[Located, ...] = ()
    precompiled_header: Located | None = None
    prebuilt: tuple[Located, ...] = ()
    cmake: tuple[CMakePart, ...] = ()

    @property
    def is_linked(self) -> bool:
        """Return whether it becomes a file of its own: an extension module or a shared library."""
        return self.is_extension or self.shared

    @property
    def is_vendored(self) -> bool:
        """Return whether it has code that wheelkiln does not compile: prebuilt, or from CMake."""
        return bool(self.prebuilt or self.cmake)

    @property
    def cmake_source(self) -> Located | None:
        """Return the directory of its CMake project, from the last `cmake:` that names one."""
        for part in reversed(self.cmake):
            if part.source:
                return part.source
        return None

    @property
    def cmake_options(self) -> dict[str, Located]:
        """Return the options of all its `cmake:` mappings by name. A later one wins."""
        options: dict[str, Located] = {}
        for part in self.cmake:
            options.update(part.options)
        return options


class DeclaredTarget(NamedTuple):
    """This is a library or extension as wheelkiln.yaml has it, with `when` still undecided."""

    name: Located
    is_extension: bool
    fields: Mapping[str, Any]  # the values of its keys

    @property
    def _when(self) -> Mapping[Located, Mapping[str, Any]]:
        """Return the keys and values under `when`, by condition, such as `cuda` or `not cuda`."""
        when: Mapping[Located, Mapping[str, Any]] = self.fields.get("when", {})
        return when

    def conditions(self) -> list[Located]:
        """Return the conditions that its `when` keys test, without any `not` before them."""
        return [Located(_condition_name(key.text), key.location) for key in self._when]

    def under(self, true: Set[str]) -> Target:
        """Return the target for a build of which exactly the conditions in `true` hold."""
        parts = [part for key, part in self._when.items() if _holds(key.text, true)]
        return self._join(parts)

    def under_any_build(self) -> Target:
        """Return the target with all its `when` parts joined in, as if every condition held."""
        return self._join(list(self._when.values()))

    def _join(self, when_parts: list[Mapping[str, Any]]) -> Target:
        """Return the target that has its own keys, with these `when` parts added in order."""
        joined = {key: value for key, value in self.fields.items() if key != "when"}
        for part in when_parts:
            for key, value in part.items():
                if key not in joined or key in _REPLACED_BY_WHEN:
                    joined[key] = value
                elif key == "defines":
                    # Not |=, which would change the declared mapping itself.
                    joined[key] = joined[key] | value
                else:
                    joined[key] = joined[key] + value
        return Target(self.name.text, self.name.location, self.is_extension, **joined)


def _condition_name(when_key: str) -> str:
    """Return the condition that a key under `when` tests: cuda for `cuda` and for `not cuda`."""
    return when_key.split()[-1]


def _holds(when_key: str, true_conditions: Set[str]) -> bool:
    """Return whether a key under `when`, such as `cuda` or `not cuda`, is true of a build."""
    is_true = _condition_name(when_key) in true_conditions
    is_negated = len(when_key.split()) > 1
    return not is_true if is_negated else is_true
