"""The commands that edit a linked ELF file: objcopy and patchelf."""

from collections.abc import Iterable

from wheelkiln import process
from wheelkiln.planner.gnu.linker import rpath_entry
from wheelkiln.planner.options import Flags
from wheelkiln.planner.plan import Step
from wheelkiln.toolchain.hosts import compilers
from wheelkiln.toolchain.hosts.compilers import Compiler


def split_debug_info(
    compiler: Compiler, label: str, *, binary: str, debug_file: str, stripped: str
) -> list[Step]:
    """Return the steps that make a file with a binary's debug info, and a copy without it."""
    objcopy = compilers.find_binutil(compiler, "objcopy")
    keep = (objcopy, "--only-keep-debug", binary, debug_file)
    strip = (objcopy, "--strip-all", binary, stripped)
    return [
        Step("split", label, keep, output=debug_file, inputs=(binary,)),
        Step("strip", label, strip, output=stripped, inputs=(binary,)),
    ]


def relocate_command(source: str, output: str, soname: str | None, rpaths: Iterable[str]) -> Flags:
    """Return the command that copies a shared library with a new rpath, and soname if given.

    `rpaths` are relative to the copy's directory.
    """
    command = [process.program("patchelf")]
    if soname:
        command += ["--set-soname", soname]
    rpath = ":".join(map(rpath_entry, rpaths))
    return (*command, "--force-rpath", "--set-rpath", rpath, "--output", output, source)
