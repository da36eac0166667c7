"""What a library or program imports, exports and runs on, whatever its file format."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

# The systems whose loaders take a binary, in the words that messages use.
LINUX = "Linux"
WINDOWS = "Windows"
MACOS = "macOS"

# How the names in Python's C API start.
PYTHON_API_SYMBOL = re.compile(r"_?Py[A-Z_]")


class Import(NamedTuple):
    """A symbol that a binary takes from another one."""

    name: str  # as C spells it, without Mach-O's underscore; #12 for Windows's ordinal 12
    version: str = ""  # such as GLIBC_2.17, if the binary asks for one
    library: str = ""  # the library that must define it, if the binary names one
    is_weak: bool = False  # The binary also loads without it.


class Export(NamedTuple):
    """One version of a symbol that a binary offers."""

    version: str = ""
    is_default: bool = True  # A reference without a version takes it.


class Binary(NamedTuple):
    """A shared library or a program, as the dynamic loader sees it."""

    cpu: str  # the architecture, as a wheel's tag names it
    is_program: bool = False
    soname: str = ""  # the name by which other binaries ask for it
    needed: Sequence[str] = ()  # the libraries that it asks for, in the order of loading
    imports: Sequence[Import] = ()
    exports: Mapping[str, tuple[Export, ...]] = {}  # by the symbol's name
    x86_level: int = 0  # the x86-64 level that it needs: 1 to 4, if a note states it
    cpu_flags: Sequence[str] = ()  # such as -march=native, if the binary records them

    system: str = LINUX  # Every ELF file counts as Linux's here. `os_abi` tells more.

    # These are particular to PE and Mach-O.
    oldest_system: tuple[int, ...] = ()  # the version that its header asks for, such as (11, 0)
    optional: Sequence[str] = ()  # the libraries without which it loads too: delayed or weak ones
    ordinals: Set[int] = frozenset()  # the numbers under which a DLL exports
    reexported: Sequence[str] = ()  # those of `needed` whose exports count as its own
    other_slices: Sequence["Binary"] = ()  # what a universal binary has for further architectures

    # The rest is particular to ELF, except that Mach-O has an rpath too.
    os_abi: int = 0  # 0 and 3 are Linux.
    interpreter: str = ""  # the path of the dynamic loader that starts a program
    rpath: Sequence[str] = ()
    runpath: Sequence[str] | None = None  # Even an empty one turns RPATH off.
    versions_needed: Mapping[str, Set[str]] = {}  # by library, without the weak ones
    versions_defined: Set[str] = frozenset()
    has_executable_stack: bool = False
    largest_page: int = 0  # the largest page size under which its segments can be loaded, if known
    float_mode_start_file: str = ""  # such as crtfastmath.o, if one was linked in

    @property
    def rpaths(self) -> Sequence[str]:
        """The binary's own search paths for the libraries it needs: RUNPATH, or else RPATH."""
        if self.runpath is None:
            return self.rpath
        return self.runpath

    @property
    def slices(self) -> list["Binary"]:
        """The binary for each architecture that the file has. Only a universal one has several."""
        return [self, *self.other_slices]

    def slice_for(self, cpu: str) -> "Binary | None":
        """Return what the file has for one architecture, or None."""
        return next((each for each in self.slices if each.cpu == cpu), None)
