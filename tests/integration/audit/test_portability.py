"""Files that work where they were made, and that another kernel or an index refuses."""

import struct
import subprocess

import pytest
from support.commands import run
from support.project import PYPROJECT
from support.tools import TOOLCHAINS, require, with_toolchain
from support.wheels import HEAD, make_wheel, patched

pytestmark = pytest.mark.in_process

TAGS = "py3-none-manylinux_2_28_aarch64"


def findings(project, path, status=0):
    return project.run("check", path, "--json", "--private-index", status=status).json["findings"]


@pytest.fixture
def library(tmp_path):
    """Compiles libv.so for aarch64, aligned for pages of some size."""
    with_toolchain("arm")

    def compile(page_size):
        (tmp_path / "v.c").write_text("long n = 1; long value(void) { return n++; }")
        flags = ("-shared", "-fPIC", f"-Wl,-z,max-page-size={page_size}", "-o", "libv.so")
        run(TOOLCHAINS / "arm/bin/aarch64-conda-linux-gnu-gcc", "v.c", *flags, cwd=tmp_path)
        return tmp_path / "libv.so"

    return compile


def wheel_with(library, directory):
    members = {
        "demo/libv.so": library.read_bytes(),
        "demo-1.0.dist-info/WHEEL": f"Wheel-Version: 1.0\nTag: {TAGS}\n".encode(),
    }
    return make_wheel(directory, members, name=f"demo-1.0-{TAGS}.whl")


def loads_with_large_pages(library):
    """Asks glibc's loader for aarch64, which qemu tells that a page has 64 KiB."""
    qemu = require("qemu-aarch64", "apt-get install qemu-user")
    sysroot = TOOLCHAINS / "arm/aarch64-conda-linux-gnu/sysroot"
    loader = sysroot / "lib64/ld-linux-aarch64.so.1"
    status = subprocess.run([qemu, "-p", "65536", loader, "--verify", library]).returncode
    assert status in (1, 2)  # With 2, it has mapped the file, and found that it is no program.
    return status == 2


@pytest.mark.parametrize("kibibytes", [4, 16, 64, 2048])
def test_the_page_size_is_reported_when_the_real_loader_refuses_it(project, library, kibibytes):
    path = library(kibibytes << 10)
    found = findings(project, wheel_with(path, project.root))
    assert loads_with_large_pages(path) == (not found) == (kibibytes >= 64)
    for finding in found:
        assert (finding["rule"], finding["severity"]) == ("page-size", "warning")
        assert f"demo/libv.so is aligned for pages of {kibibytes} KiB" in finding["message"]


def test_a_segment_that_is_less_aligned_than_it_says(project, library):
    path = library(4096)
    content = path.read_bytes()
    for row in (64, 64 + 56):  # The first two program headers are the loaded segments.
        assert content[row] == 1
        content = patched(content, row + 48, struct.pack("<Q", 65536))
    path.write_bytes(content)
    assert not loads_with_large_pages(path)
    (finding,) = findings(project, wheel_with(path, project.root))
    assert "pages of 4 KiB" in finding["message"]


def test_small_pages_are_an_error_in_the_projects_own_wheel(project, library):
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": "{}", "src/demo/__init__.py": ""})
    (finding,) = findings(project, wheel_with(library(4096), project.root / "dist"), status=1)
    assert (finding["rule"], finding["severity"]) == ("page-size", "error")


@pytest.mark.parametrize("tar_format", ["gnu", "posix"])
def test_an_sdist_that_tar_packed_with_a_sparse_file(project, tar_format):
    project.write({"demo-1.0/PKG-INFO": HEAD})
    with open(project.root / "demo-1.0/hole", "wb") as file:
        file.truncate(1 << 20)
    command = ("tar", f"--format={tar_format}", "-czf", "demo-1.0.tar.gz", "demo-1.0")
    run(*command, cwd=project.root)
    assert not findings(project, "demo-1.0.tar.gz")
    run(*command, "--sparse", cwd=project.root)
    (finding,) = findings(project, "demo-1.0.tar.gz", status=1)
    assert "demo-1.0/hole is a sparse file" in finding["message"]
