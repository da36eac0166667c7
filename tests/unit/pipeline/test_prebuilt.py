"""A binary that comes with the sources decides the wheel's tag."""

import struct

import pytest
from support.repositories import PURE

from wheelkiln.platforms import Platform

X86, ARM, GPU, RISCV, PPC = 62, 183, 190, 243, 21


def elf(machine):
    """The header of a shared library."""
    fields = (3, machine, 1, 0, 0, 0, 0, 64, 56, 0, 64, 0, 0)
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields)


@pytest.mark.parametrize(
    ("files", "tag"),
    [
        ({"libx.so": elf(X86)}, "py3-none-linux_x86_64"),
        ({"lib/libx.so.1.2": elf(ARM)}, "py3-none-linux_aarch64"),
        ({"bin/tool": elf(ARM)}, "py3-none-linux_aarch64"),
        ({"_c.cpython-312-x86_64-linux-gnu.so": elf(X86)}, "cp312-cp312-linux_x86_64"),
        ({"a/l.so": elf(X86), "b/l.so": elf(ARM)}, f"py3-none-linux_{Platform.of().cpu}"),
        ({"script.so": "INPUT(-lm)", "kernel.bin": elf(GPU)}, "py3-none-any"),
    ],
)
def test_the_tag_is_the_binarys(project, files, tag):
    project.write(PURE | {f"demo/{name}": content for name, content in files.items()})
    assert project.wheel().name == f"demo-1.0-{tag}.whl"


def test_binaries_for_two_other_processors_are_refused(project):
    project.write(PURE | {"demo/a.so": elf(RISCV), "demo/b.so": elf(PPC)})
    assert "demo/a.so is for riscv64" in project.run("wheel", status=2).stderr
