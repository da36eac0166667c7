"""`size`, `gpus` and `fit` on one wheel with real GPU code, and on damaged copies of it."""

import random
import struct
import zipfile
from html.parser import HTMLParser

import pytest
from support.commands import run
from support.reports import report
from support.tools import gpu_targets, require
from support.wheels import make_wheel, patched

from wheelkiln.audit.breakdown import break_down

MAGIC = bytes.fromhex("50ed55ba01001000")


def test_the_parts_add_up_and_the_targets_are_cuobjdumps(heavy):
    project, wheel = heavy
    found = report(project, wheel)

    assert set(found["gpu_code"]) == gpu_targets(project.binary(wheel))
    assert sum(found["gpu_code"].values()) + sum(found["other"].values()) == wheel.stat().st_size
    with zipfile.ZipFile(wheel) as archive:
        assert found["files"] == {
            entry.filename: entry.compress_size for entry in archive.infolist()
        }


def test_gpu_code_in_a_windows_dll_is_read(project, heavy, tmp_path):
    objcopy = require("objcopy", "apt-get install binutils")
    binary = heavy[0].binary(heavy[1])
    run(
        objcopy,
        "-O",
        "pei-x86-64",
        "--strip-all",
        "-j",
        ".nv_fatbin",
        "--rename-section=.nv_fatbin=.nv_fatb",
        binary,
        tmp_path / "k.dll",
    )
    wheel = make_wheel(tmp_path, {"demo/k.dll": (tmp_path / "k.dll").read_bytes()})
    assert set(report(project, wheel)["gpu_code"]) == gpu_targets(binary)


def test_verdicts_and_the_gate(heavy):
    project, wheel = heavy
    (verdicts,) = report(project, wheel, command="gpus")["libraries"].values()

    expected = {"7.0": "none", "7.5": "native", "8.7": "native", "8.9": "native", "12.0": "jit"}
    assert {gpu: verdicts[gpu] for gpu in expected} == expected
    assert "H100" in project.run("gpus", wheel, "--require=7.5,12.0").stdout
    assert "none on 7.0 (V100)" in project.run("gpus", wheel, "--require=7.0", status=1).stderr
    project.run("gpus", wheel, "--require=12.0", "--native", status=1)


def test_following_fits_advice_lands_under_the_limit_as_predicted(heavy):
    project, wheel = heavy
    sizes = report(project, wheel)
    limit = sizes["bytes"] - sizes["gpu_code"]["sm_86"] - sizes["gpu_code"]["sm_90"] // 2
    best = project.run("fit", wheel, f"--limit={limit}c", "--json").json["plans"][0]

    listed = ",".join(best["capabilities"])
    rebuilt = project.wheel(f"--set=cuda.capabilities={listed}", f"--set=size_limit={limit}c")

    assert (listed, best["changes"]) == ("sm_75,sm_80,ptx_90", {"9.0": "jit"})
    assert rebuilt.stat().st_size == pytest.approx(best["predicted_bytes"], rel=0.03)


def test_fit_drops_covered_code_first_keeps_what_it_is_told_and_gives_the_floor(heavy):
    project, wheel = heavy
    size = wheel.stat().st_size

    def plans(limit, *options, status=0):
        return project.run(
            "fit", wheel, f"--limit={limit}c", "--json", *options, status=status
        ).json

    first = plans(size - 1)["plans"][0]
    assert (first["capabilities"], first["changes"]) == (["sm_75", "sm_80", "compute_90"], {})
    kept = plans(first["predicted_bytes"] - 1, "--keep=9.0")["plans"]
    assert kept
    assert all("sm_90" in p["capabilities"] or "compute_90" in p["capabilities"] for p in kept)
    floor = plans(1, status=1)["floor"]
    assert plans(floor)["plans"]
    assert (
        f"The floor is {floor:,} bytes"
        in project.run("fit", wheel, f"--limit={floor - 1}c", status=1).stderr
    )
    assert (
        "cuda.capabilities: [sm_75, sm_80, compute_90]"
        in project.run("fit", wheel, f"--limit={size - 1}c").stdout
    )


def test_names_stay_text_in_the_page_the_terminal_and_on_github(project, library, tmp_path):
    name = "<img src=x onerror=alert(1)>|[red]*a*\x1b[2J\n::error::x.so"
    wheel = make_wheel(tmp_path, {name: library})
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}
    result = project.run("size", wheel, "--limit=1k", "--html=page.html", env=env, status=1)
    project.run("gpus", wheel, env=env)
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((project.root / "page.html").read_text())

    assert not tags & {"img", "script", "link"}
    assert name in texts
    assert "\x1b" not in result.output
    assert "[red]*a*" in result.stdout
    assert sum(line.startswith("::") for line in result.output.splitlines()) == 1
    summary = (tmp_path / "summary.md").read_text()
    assert "| sm&#95;80 |" in summary
    assert "| 9.0 | H100, H200 | native |" in summary
    assert not set(summary) & set("<*[")


DAMAGE = {
    "cut ELF": lambda so: so[: len(so) // 2],
    "no ELF": lambda so: b"\0" + so[1:],
    "wild section table": lambda so: patched(so, 0x28, b"\xff" * 8),
    "fatbin magic": lambda so: patched(so, so.index(MAGIC), b"oops"),
    "fatbin size": lambda so: patched(so, so.index(MAGIC) + 8, b"\xff" * 8),
    "entry of no size": lambda so: patched(so, so.index(MAGIC) + 20, bytes(12)),
    "static library": lambda so: b"!<arch>\n" + so,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.in_process
def test_an_unreadable_binary_is_named_and_never_taken_for_one_without_gpu_code(
    project, library, damage, tmp_path
):
    wheel = make_wheel(tmp_path, {"demo/k.so": DAMAGE[damage](library)})

    assert list(report(project, wheel)["unreadable"]) == ["demo/k.so"]
    result = project.run("gpus", wheel, status=1)
    assert "demo/k.so" in result.stderr
    assert "No GPU code." not in result.stdout


def test_random_damage_to_headers_gives_a_report_or_a_message(library, tmp_path):
    dice, table = random.Random(1), struct.unpack_from("<Q", library, 0x28)[0]
    starts = (16, library.index(MAGIC), table + 64 * 12)
    outcomes = set()
    for _ in range(60):
        damaged = patched(library, dice.choice(starts) + dice.randrange(80), dice.randbytes(4))
        anatomy = break_down(make_wheel(tmp_path, {"k.so": damaged}, method=zipfile.ZIP_STORED))
        assert sum(anatomy.parts.values()) == anatomy.size
        outcomes.add(bool(anatomy.unreadable))
    assert outcomes == {True, False}
