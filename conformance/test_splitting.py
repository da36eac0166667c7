"""`split` on large GPU wheels from PyPI, judged by installing and running the result."""

import hashlib
import struct
import sys

import pytest
from elftools.elf.elffile import ELFFile
from support.commands import run
from support.project import Project
from support.servers import Front, pypiserver
from support.shrinking import TRAINING, images
from support.splitting import split
from support.tools import new_venv, uv

LINUX = ("manylinux", "x86_64")
LOGIN = {"TWINE_USERNAME": "me", "TWINE_PASSWORD": "my-password"}
# It prints the digest of what each wrapper points to, given their addresses in the library.
WRAPPERS = """
import ctypes, hashlib, sys, xgboost
base = ctypes.c_size_t.from_address(xgboost.core._LIB._handle).value  # link_map.l_addr
for wrapper in map(int, sys.argv[1:]):
    start = ctypes.c_size_t.from_address(base + wrapper + 8).value
    size = 16 + ctypes.c_uint64.from_address(start + 8).value
    print(hashlib.sha256(ctypes.string_at(start, size)).hexdigest())
"""


def read_wrappers(library):
    """The digest of each wrapper's container by the wrapper's address, as pyelftools reads them."""
    with library.open("rb") as file:
        elf = ELFFile(file)
        wrappers, code = map(elf.get_section_by_name, (".nvFatBinSegment", ".nv_fatbin"))
        relocations = elf.get_section_by_name(".rela.dyn").iter_relocations()
        addends = {each["r_offset"]: each["r_addend"] for each in relocations}
        digests = {}
        for wrapper in range(wrappers["sh_addr"], wrappers["sh_addr"] + wrappers["sh_size"], 24):
            file.seek(addends[wrapper + 8] - code["sh_addr"] + code["sh_offset"])
            header = file.read(16)
            content = header + file.read(struct.unpack("<8xQ", header)[0])
            digests[wrapper] = hashlib.sha256(content).hexdigest()
    return digests


def assert_same_reports(project, wheel, main):
    for command in ("gpus", "needs"):
        old, new = (project.run(command, each, "--json").json["wheels"] for each in (wheel, main))
        assert new == [old[0] | {"path": str(main)}]


@pytest.mark.parametrize(("megabytes", "count"), [(100, 1), (60, 2)])
def test_xgboost_is_installed_by_name_and_trains(download, cuobjdump, tmp_path, megabytes, count):
    project, wheel = Project(tmp_path / "empty"), download("xgboost", "3.2.0", *LINUX)
    main, *parts = split(project, wheel, tmp_path / "split", megabytes << 20)
    assert len(parts) == count
    assert_same_reports(project, wheel, main)

    python = new_venv(tmp_path / "venv", "numpy", "scipy")
    (tmp_path / "served").mkdir()
    with pypiserver(tmp_path / "served") as forward, Front(forward) as index:
        project.run("publish", main, "--repository-url", index.url, env=LOGIN)
        options = ("--extra-index-url", f"{index.url}simple", "--no-cache")
        run(uv(), "pip", "install", "-q", "-p", python, *options, "xgboost")
    assert float(run(python, "-c", TRAINING).stdout) > 0.95

    original = project.unpack(wheel) / "xgboost/lib/libxgboost.so"
    digests = read_wrappers(original)
    assert len(digests) == 65
    assert run(python, "-c", WRAPPERS, *digests).stdout.split() == list(digests.values())

    site = next(tmp_path.glob("venv/lib/*/site-packages"))
    libraries = [*site.glob("xgboost/lib/gpu-*"), *site.glob("xgboost-part*/*.gpu")]
    with_code = [library for library in libraries if library.stat().st_size > 10_000]
    found = {image for library in with_code for image in images(library, cuobjdump)}
    assert len(libraries) == count + 1 and found == set(images(original, cuobjdump))


def test_the_libraries_of_bitsandbytes_move_whole(download, tmp_path):
    project, wheel = Project(tmp_path / "empty"), download("bitsandbytes", "0.50.2", *LINUX)
    main, *parts = split(project, wheel, tmp_path / "split", 20 << 20)
    assert parts and all("-py3-none-" in part.name for part in parts)
    old, new = (project.run("gpus", each, "--json").json["wheels"] for each in (wheel, main))
    assert new == [old[0] | {"path": str(main)}]
    old, new = (project.run("check", each, "--json").json["findings"] for each in (wheel, main))
    assert old and sorted(each["message"] for each in old) == sorted(
        each["message"] for each in new
    )


def test_the_extensions_of_cupy_import_from_parts(download, tmp_path):
    tag = f"cp3{sys.version_info.minor}"
    project, wheel = Project(tmp_path / "empty"), download("cupy-cuda12x", "14.3.0", tag, *LINUX)
    main, *parts = split(project, wheel, tmp_path / "split", 75 << 20)
    python = new_venv(tmp_path / "venv", main, *parts)
    assert list(tmp_path.glob("venv/lib/*/site-packages/cupy*/**/*.moved"))
    assert run(python, "-c", "import cupy; print(cupy.ndarray.__name__)").stdout == "ndarray\n"
