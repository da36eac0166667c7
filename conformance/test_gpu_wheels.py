"""Real wheels whose GPU code differs by unit, lies among data, or is for an old GPU or linker."""

import ctypes
import re
from collections import Counter

import pytest
from support.commands import run
from support.project import Project
from support.reports import report
from support.shrinking import shrunk
from support.tools import require
from support.wheels import make_wheel

LIBRARY = "onnxruntime/capi/libonnxruntime_providers_cuda.so"
STUBS = 13  # containers without a function, which cuobjdump lists too


@pytest.fixture(scope="module")
def wheel(download):
    return download("onnxruntime-gpu", "1.32.0", "cp312", "manylinux", "x86_64")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "empty")


def test_the_units_are_cuobjdumps(project, wheel):
    cuobjdump = require("cuobjdump", "./scripts/nox -s tests installs it")
    listed = run(cuobjdump, "-lelf", project.unpack(wheel) / LIBRARY).stdout
    cubins = re.findall(r"\.sm_(\w+)\.cubin$", listed, re.MULTILINE)
    units = report(project, wheel, command="gpus")["units"][LIBRARY]

    for gpu, target in {"8.0": "80", "8.6": "80", "9.0": "90a", "12.0": "120a"}.items():
        assert units[gpu] == [cubins.count(target) - STUBS, 621 - STUBS]


@pytest.mark.parametrize("limit", ["100M", "200M"])
def test_fit_takes_no_unit_from_the_gpus_that_it_keeps(project, wheel, limit):
    plans = project.run("fit", wheel, "--keep=8.6,8.9", f"--limit={limit}", "--json").json["plans"]
    assert plans
    assert all("sm_80" in plan["capabilities"] for plan in plans)


def test_it_needs_the_driver_of_cuda_13(project, wheel):
    found = report(project, wheel, "--driver=550", command="gpus")
    assert set(found["libraries"][LIBRARY].values()) == {"none"}
    assert found["needs_driver"][LIBRARY]["8.6"] == found["oldest_driver"] == 580


def test_curands_embedded_containers_are_counted_as_cuobjdump_reads_them(
    project, download, tmp_path
):
    name = "nvidia/cu13/lib/libcurand.so.10"
    curand = download("nvidia-curand", "10.4.5.76", "manylinux", "x86_64")
    # cuobjdump does not search a library's data, so it gets the containers in a file of their own.
    run("objcopy", "-Obinary", "-j.data", project.unpack(curand) / name, tmp_path / "data")
    data = (tmp_path / "data").read_bytes()
    containers = []
    for match in re.finditer(rb"\x50\xed\x55\xba\x01\0\x10\0(.{8})", data, re.DOTALL):
        containers.append(data[match.start() : match.end() + int.from_bytes(match[1], "little")])
    (tmp_path / "all.fatbin").write_bytes(b"".join(containers))
    cuobjdump = require("cuobjdump", "./scripts/nox -s tests installs it")
    listed = run(cuobjdump, "-lelf", "-lptx", tmp_path / "all.fatbin").stdout
    theirs = Counter(re.findall(r"\.sm_(\w+\.(?:cubin|ptx))$", listed, re.MULTILINE))

    sizes = report(project, curand)
    gpus = report(project, curand, command="gpus")

    assert sizes["embedded"][name]["containers"] == len(containers) == theirs.total() == 1747
    assert sum((sizes["gpu_code"] | sizes["other"]).values()) == curand.stat().st_size
    assert sizes["unreadable"] == gpus["unreadable"] == {}
    running = {"7.5": ["75"], "8.6": ["80", "86"], "9.0": ["90"], "12.0": ["120"]}
    for gpu, targets in running.items():
        count = theirs["75.ptx"] + sum(theirs[f"{target}.cubin"] for target in targets)
        assert gpus["embedded"][name][gpu] == [count, 1747]
        assert gpus["libraries"][name][gpu] == "unknown"
    assert gpus["libraries"][name]["7.0"] == "none"


def test_recompressing_leaves_kepler_its_last_driver(project, download):
    torchvision = download("torchvision", "0.15.2", "cp311", "manylinux1", "x86_64")
    smaller, _ = shrunk(project, torchvision, "--recompress")
    project.run("gpus", smaller, "--driver=470", "--require=3.5,3.7", "--native")


def test_a_linker_from_before_zstd_takes_a_shrunk_loose_fatbin(project, download, tmp_path):
    linker_wheel = download("nvidia-nvjitlink-cu12", "12.1.105", "manylinux", "x86_64")
    linker = ctypes.CDLL(next(project.unpack(linker_wheel).rglob("libnvJitLink.so.12")))
    # The names repeat further apart than deflate sees, so zstd would make the wheel smaller.
    names = [f"k{number**9 % 2**127:032x}" for number in range(10_000, 11_000)]
    entries = "".join(f".visible .entry {n}_{i}() {{ ret; }}\n" for i in range(4) for n in names)
    for target in ("75", "80"):
        head = f".version 7.8\n.target sm_{target}\n.address_size 64\n"
        (tmp_path / f"{target}.ptx").write_text(head + entries)
    images = (f"--image3=kind=ptx,sm={target},file={target}.ptx" for target in ("75", "80"))
    run("fatbinary", "--create=k.fatbin", "-64", "--compress=false", *images, cwd=tmp_path)
    wheel = make_wheel(tmp_path, {"demo/k.fatbin": (tmp_path / "k.fatbin").read_bytes()})

    smaller, _ = shrunk(project, wheel, "--drop=ptx_75", "--recompress")

    content = (project.unpack(smaller) / "demo/k.fatbin").read_bytes()
    handle, options = ctypes.c_void_p(), (ctypes.c_char_p * 1)(b"-arch=sm_80")
    assert linker["__nvJitLinkCreate_12_1"](ctypes.byref(handle), 1, options) == 0
    size, as_fatbin = ctypes.c_size_t(len(content)), 4
    assert linker["__nvJitLinkAddData_12_1"](handle, as_fatbin, content, size, b"k") == 0
