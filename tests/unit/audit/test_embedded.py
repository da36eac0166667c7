"""Containers that a binary has as data, for its own code to load."""

import struct
import zipfile

import pytest
from support.bundles import compressed, elf_with, plain
from support.gpu_code import fatbin_of, library
from support.project import PYPROJECT
from support.reports import messages, report
from support.wheels import make_wheel, patched

from wheelkiln.audit.breakdown import break_down
from wheelkiln.gpu import binaries
from wheelkiln.gpu.model import Gpu, VendorId

pytestmark = pytest.mark.in_process

NAME = "demo/kernels.o"
SM_90 = fatbin_of(["sm_90"])


def wheel_with(tmp_path, embedded, registered=()):
    """Each embedded container lies at an odd offset, between other data."""
    data = b"".join(b"odd" + fatbin_of([unit], seed=n) for n, unit in enumerate(embedded, 1))
    return make_wheel(tmp_path, {NAME: elf_with(rodata=data, nv_fatbin=fatbin_of(registered))})


@pytest.mark.parametrize(
    ("embedded", "registered", "verdict", "units"),
    [
        (["sm_80", "sm_80 sm_90"], [], "native", [2, 2]),
        (["ptx_75"], ["sm_80"], "jit", [2, 2]),
        (["sm_80", "sm_90"], [], "unknown", [1, 2]),
        (["sm_90"], ["sm_80"], "unknown", [1, 2]),
        (["sm_80"], ["sm_90"], "partial", [1, 2]),
        (["sm_90"], ["sm_80", "sm_90"], "partial", [1, 3]),
        (["sm_75", "sm_90"], ["sm_90"], "none", [0, 3]),
    ],
)
def test_a_verdict_says_only_what_the_file_tells(
    project, tmp_path, embedded, registered, verdict, units
):
    wheel = wheel_with(tmp_path, embedded, registered)
    status = int(verdict not in ("native", "jit"))
    found = report(project, wheel, "--require=8.0", command="gpus", status=status)

    assert (found["libraries"][NAME]["8.0"], found["units"][NAME]["8.0"]) == (verdict, units)
    assert found["embedded"][NAME]["8.0"][1] == len(embedded)


def test_each_report_names_them_and_the_bytes_add_up(project, tmp_path):
    wheel = wheel_with(tmp_path, ["sm_80", "sm_90"], ["sm_80"])
    found = report(project, wheel)

    assert found["embedded"][NAME]["containers"] == 2
    assert found["gpu_code"] == pytest.approx({"sm_80": 4100, "sm_90": 2050}, rel=0.2)
    assert sum((found["gpu_code"] | found["other"]).values()) == wheel.stat().st_size
    for command in (["size", "--html=page.html"], ["gpus"], ["fit"]):
        assert "2 containers of GPU code embedded" in project.run(*command, wheel).output
    assert 'class="unknown"' in (project.root / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("embedded", "registered", "severity"),
    [
        (["sm_80", "sm_90"], [], "warning"),
        (["sm_90"], ["sm_80"], "warning"),
        (["sm_90"], ["ptx_80"], "error"),
        (["sm_90"], [], "error"),
    ],
)
def test_check_fails_only_for_what_is_known(project, tmp_path, embedded, registered, severity):
    config = "defaults: {uses: [cuda], cuda.capabilities: [sm_80]}\n"
    config += "libraries: {k: {sources: [k.cu]}}"
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, "k.cu": ""})
    project.write({"src/demo/__init__.py": ""})
    said = messages(
        project, wheel_with(tmp_path, embedded, registered), status=int(severity == "error")
    )
    assert [message.split()[0] for message in said if "units run" in message] == [severity]


def test_ptx_that_may_only_be_a_fallback_raises_no_driver():
    as_data = library("sm_80:580", "sm_90:580", "ptx_75:595", "sm_75:580")
    both = library("sm_80:525")._replace(embedded=as_data.loaded)
    a100 = Gpu(VendorId.NVIDIA, 80)

    assert both.oldest_driver == 580
    assert both.outcome(a100, 580) == ("unknown", 2, 5, None)
    assert both.outcome(a100, 550) == ("unknown", 1, 5, 580)


def test_code_for_a_linker_has_no_verdict(project, tmp_path):
    lto = patched(SM_90, 16, b"\x08")
    wheel = make_wheel(tmp_path, {NAME: elf_with(rodata=lto), "demo/k.fatbin": lto})
    found = report(project, wheel, command="gpus")["libraries"]

    assert [set(row.values()) for row in found.values()] == [{"unknown"}] * 2
    assert "no list affects" in project.run("fit", wheel, "--limit=1k", status=1).stderr


@pytest.mark.parametrize("pack", [bytes, compressed])
def test_amds_bundles_are_found_too(project, tmp_path, pack):
    data = b"x" + pack(plain("gfx942")) + SM_90
    found = report(project, make_wheel(tmp_path, {NAME: elf_with(data=data)}), command="gpus")
    assert found["libraries"][NAME]["9.0"] == "native"
    assert found["libraries"][f"{NAME} (AMD)"]["gfx942"] == "native"


@pytest.mark.parametrize("shift", range(-9, 2))
def test_a_container_is_found_once_wherever_a_block_ends(tmp_path, monkeypatch, shift):
    monkeypatch.setattr(binaries, "_BLOCK_BYTES", 8192)
    wheel = make_wheel(tmp_path, {NAME: elf_with(data=bytes(4096 + shift) + SM_90)})
    assert break_down(wheel).embedded[NAME].containers == 1


@pytest.mark.parametrize(
    ("content", "count"),
    [
        (elf_with(text=b"code") + SM_90, 1),
        (elf_with(data=patched(SM_90, 200, fatbin_of(["sm_80"], 100))), 1),
        (elf_with(data=SM_90[:8] + struct.pack("<Q", 80) + bytes(100)), 0),
        (elf_with(data=b"__CLANG_OFFLOAD_BUNDLE__\0hip-amdgcn-amd-amdhsa-\0CCOB\2\0\1\0text"), 0),
        (elf_with(data=plain("x").replace(b"amdgcn-amd-amdhsa", b"spir64-unknown-un")), 0),
    ],
    ids=["appended", "nested", "CUDA's magic", "HIP's magic", "SYCL"],
)
def test_only_whole_containers_count(tmp_path, content, count):
    breakdown = break_down(make_wheel(tmp_path, {NAME: content}))
    assert sum(code.containers for code in breakdown.embedded.values()) == count
    assert not breakdown.unreadable


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (patched(SM_90, 8, b"\xff" * 7), "corrupt fatbin header"),
        (patched(patched(SM_90, 57, b"\x80"), 72, b"\x64"), "does not decompress"),
        (compressed(plain("gfx942"), version=1), "states no size"),
        (b"CCOB" * 20_000, "false starts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_and_the_other_code_is_still_judged(project, tmp_path, data, fault):
    wheel = make_wheel(tmp_path, {NAME: elf_with(data=data, nv_fatbin=SM_90)})
    found = report(project, wheel, command="gpus", status=1)
    assert fault in found["unreadable"][NAME]
    assert found["libraries"][NAME]["9.0"] == "native"


def test_fit_promises_only_what_shrink_then_saves(project, tmp_path):
    embedded = ["sm_70 sm_75"] * 3
    wheel = wheel_with(tmp_path, embedded, ["sm_70 sm_80"])
    size = wheel.stat().st_size

    plan = project.run("fit", wheel, f"--limit={size - 1000}c", "--json").json["plans"][0]
    result = project.run("shrink", wheel, "-o", "out", "--drop=sm_70", "--json")

    assert (plan["capabilities"], plan["changes"]) == (["sm_80"], result.json["changes"])
    assert plan["predicted_bytes"] == pytest.approx(result.json["bytes"], abs=400)
    assert "Embedded containers stay as they are" in result.stderr
    with zipfile.ZipFile(project.root / result.json["path"]) as archive:
        assert archive.read(NAME).count(fatbin_of(embedded[:1], seed=2)) == 1


def test_shrink_knows_the_code_that_it_cannot_drop(project, tmp_path):
    wheel = wheel_with(tmp_path, ["sm_90"], ["sm_70 sm_80"])
    said = project.run("shrink", wheel, "-o", "out", "--drop=sm_90", status=2).stderr
    assert "sm_90 is only in embedded containers" in said
    project.run("shrink", wheel, "-o", "out", "--keep=8.0,9.0")


def test_split_is_offered_only_if_the_embedded_code_fits_a_part(project, tmp_path):
    def said(embedded, registered):
        wheel = wheel_with(tmp_path, ["sm_80"] * embedded, ["sm_80"] * registered)
        return project.run("size", wheel, "--limit=40k", status=1).stderr

    assert "wheelkiln split" in said(embedded=1, registered=30)
    assert "wheelkiln split" not in said(embedded=30, registered=1)
