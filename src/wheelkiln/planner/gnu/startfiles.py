"""Keeps the start files that set the floating-point mode out of a link.

Given -ffast-math, -Ofast, -mdaz-ftz, -mpc64 or their like, gcc and clang link in an object whose
constructor changes the arithmetic of the whole process. Those flags cannot be filtered out: CMake,
Meson and setuptools repeat the compiler's flags at the link, a project adds its own, and link-time
optimisation needs them there. So the compiler is instead shown empty files of those names, in a
directory that it searches before its own.
"""

DIRECTORY_NAME = "start-files"

_NAMES = ("crtfastmath.o", "crtprec32.o", "crtprec64.o", "crtprec80.o")
# A linker reads a text file as a script, so this one serves every architecture.
_EMPTY_SCRIPT = "/* Loading a library must not change the floating-point mode. */\n"


def files(directory: str) -> dict[str, str]:
    """Return the text of each file that the directory must hold, by path."""
    return {f"{directory}/{name}": _EMPTY_SCRIPT for name in _NAMES}


def flag(directory: str) -> str:
    """Return the flag that makes gcc or clang take its start files from the directory."""
    return f"-B{directory}/"


def is_flag(argument: str) -> bool:
    """Return whether an argument is what `flag` gives, whose directory holds no program."""
    return argument.startswith("-B") and argument.endswith(f"/{DIRECTORY_NAME}/")
