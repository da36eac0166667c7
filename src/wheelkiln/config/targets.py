"""Libraries and extensions, as wheelkiln.yaml declares them and as one build sees them."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

from wheelkiln.config import arguments, values
from wheelkiln.config.shapes import ESCAPED, Boolean, Field, ListOf, LocatedText, Named, Record
from wheelkiln.config.subprojects import CMakePart, CMakeParts
from wheelkiln.errors import Located, Location

_CONDITIONAL_FIELDS = {
    "sources": Field(
        values.PATTERNS, "C, C++, CUDA and HIP files, as globs. Each must match a file."
    ),
    "prebuilt": Field(values.PATTERNS, "Archives to link, and shared libraries to link and ship."),
    "cmake": Field(CMakeParts(), "A project that CMake builds. What it installs is linked."),
    "include_dirs": Field(values.PATHS, "Header directories. They reach dependents."),
    "defines": Field(arguments.Variables(), "Macros. They reach dependents."),
    "copts": Field(arguments.Flags(), "Flags for its own C, C++ and the host side of its CUDA."),
    "cxxopts": Field(arguments.Flags(), "Flags for its own C++."),
    "precompiled_header": Field(
        LocatedText("a header such as torch/extension.h, with no <>", rf'[^"<>\\{ESCAPED}]+'),
        "A header, such as torch/extension.h, that is compiled once for all of its C++ sources.",
    ),
    "linkopts": Field(arguments.Flags(), "Flags for linking. They reach dependents."),
    "deps": Field(
        values.NAMES, "Libraries of the project, known libraries, or names for pkg-config."
    ),
    "capabilities": Field(values.Capabilities(), "The only GPUs that its CUDA code suits."),
    "forbid_deps": Field(
        values.NAMES, "Libraries that it must not reach. cuda means any of CUDA's."
    ),
    "exports": Field(
        ListOf(
            LocatedText(
                "a symbol as nm shows it, or a pattern such as _ZN4fast*", r"(?a)[\w*?$.]+"
            ),
            "a list of symbols",
        ),
        "Symbols that it must export, and patterns of those that it may. It exports no others.",
    ),
}
_WHEN = Field(
    Named(
        LocatedText("one condition, or not and one condition", r"(not +)?\S+"),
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
# A dot ends a package's name, unless it is one of a version, as in zstd-1.5 or lua5.4.
_PACKAGES = re.compile(r"(?:[^\W\d]\w*(?!(?<=\d)\.\d|\.\d+\b)\.)*")


def split_library_name(name: str) -> tuple[list[str], str]:
    """The packages that it names, if any, and NAME in libNAME.so."""
    stem = _PACKAGES.sub("", name, count=1)
    return name.removesuffix(stem).split(".")[:-1], stem


class Target(NamedTuple):
    """A library or extension, with the `when` parts that hold joined in."""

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
        """Whether it becomes a file of its own."""
        return self.is_extension or self.shared

    @property
    def is_vendored(self) -> bool:
        return bool(self.prebuilt or self.cmake)

    @property
    def cmake_source(self) -> Located | None:
        return next((part.source for part in reversed(self.cmake) if part.source), None)

    @property
    def cmake_options(self) -> dict[str, Located]:
        return {name: value for part in self.cmake for name, value in part.options.items()}


class DeclaredTarget(NamedTuple):
    name: Located
    is_extension: bool
    fields: Mapping[str, Any]

    def conditions(self) -> Iterator[Located]:
        for condition in self.fields.get("when", {}):
            yield Located(condition.text.split()[-1], condition.location)

    def under(self, true: Set[str]) -> Target:
        return self._joined(
            [part for key, part in self.fields.get("when", {}).items() if _holds(key, true)]
        )

    def under_any_build(self) -> Target:
        return self._joined(list(self.fields.get("when", {}).values()))

    def _joined(self, parts: list[Mapping[str, Any]]) -> Target:
        joined = {key: value for key, value in self.fields.items() if key != "when"}
        for key, value in (item for part in parts for item in part.items()):
            if key not in joined or key in ("capabilities", "precompiled_header"):
                joined[key] = value
            else:
                joined[key] = joined[key] | value if key == "defines" else joined[key] + value
        return Target(self.name.text, self.name.location, self.is_extension, **joined)


def _holds(condition: Located, true: Set[str]) -> bool:
    *negation, name = condition.text.split()
    return (name in true) != bool(negation)
