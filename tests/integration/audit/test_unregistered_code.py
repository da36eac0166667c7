"""nvcc's containers where no runtime registers them: among a library's data, or in a loose file."""

import shutil

import pytest
from support.commands import run
from support.reports import report
from support.shrinking import images, shrunk, without
from support.splitting import big_wheel, split, table
from support.tools import require_nvcc
from support.wheels import make_wheel

pytestmark = pytest.mark.in_process

NAME = "demo/libk.so"
FAST = 'extern "C" __global__ void fast(float* x) { *x *= 2; }'
PLAIN = table(1, 120_000, "__device__") + "__global__ void plain(int* x) { *x = table1[*x]; }"
BLOB = """
.section .rodata
.globl blob
.balign 8
blob: .incbin "fast.fatbin"
.section .note.GNU-stack,"",@progbits
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """fast.fatbin is for sm_90 and sm_100. libk.so embeds it, and registers a kernel for sm_80."""
    require_nvcc()
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    directory = tmp_path_factory.mktemp("unregistered")
    for name, text in (("fast.cu", FAST), ("plain.cu", PLAIN), ("blob.s", BLOB)):
        (directory / name).write_text(text)
    targets = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in (90, 100)]
    run(nvcc, "-fatbin", *targets, "fast.cu", cwd=directory)
    run("gcc", "-c", "blob.s", cwd=directory)
    options = ("-shared", "-Xcompiler=-fPIC", "-Xlinker=-s", "-arch=sm_80", "-cudart=none")
    run(nvcc, *options, "plain.cu", "blob.o", "-o", "libk.so", cwd=directory)
    return directory


def test_a_library_keeps_its_verdicts_when_its_registered_containers_move(project, built, tmp_path):
    wheel = big_wheel(tmp_path / "whole", {NAME: (built / "libk.so").read_bytes()})
    before = report(project, wheel, command="gpus")

    main, *parts = split(project, wheel, tmp_path / "split", wheel.stat().st_size - 1000)

    expected = {"7.5": "none", "8.0": "unknown", "9.0": "jit", "12.0": "unknown"}
    assert expected.items() <= before["libraries"][NAME].items()
    assert parts and b".nvMovedWrappers" in (project.unpack(main) / NAME).read_bytes()
    assert report(project, main, command="gpus") == before | {"path": str(main)}
    sizes = report(project, main)
    assert sizes["embedded"][NAME]["gpu_code"].keys() == {"sm_90", "sm_100"}
    assert sum((sizes["gpu_code"] | sizes["other"]).values()) == sizes["bytes"]


def test_shrink_leaves_an_embedded_container_as_it_is(project, built, tmp_path):
    wheel = make_wheel(tmp_path, {NAME: (built / "libk.so").read_bytes()})
    smaller, _ = shrunk(project, wheel, "--keep=8.0", "--recompress")
    assert (built / "fast.fatbin").read_bytes() in (project.unpack(smaller) / NAME).read_bytes()


@pytest.mark.parametrize("containers", [1, 2])
def test_cuobjdump_reads_a_shrunk_loose_fatbin(project, built, tmp_path, containers):
    (old := tmp_path / "old.fatbin").write_bytes((built / "fast.fatbin").read_bytes() * containers)
    wheel = make_wheel(tmp_path, {"demo/k.fatbin": old.read_bytes()})
    smaller, _ = shrunk(project, wheel, "--drop=sm_90")
    assert images(project.unpack(smaller) / "demo/k.fatbin") == without(images(old), "sm_90")
