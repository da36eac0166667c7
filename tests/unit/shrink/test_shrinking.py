"""`shrink` on GPU code of a chosen shape."""

import io
import random
import zipfile

import pytest
from support.bundles import elf_with
from support.gpu_code import fatbin_of, wheel_of
from support.wheels import make_wheel, patched

from wheelkiln import console
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.gpu.nvidia import editing, fatbin
from wheelkiln.gpu.vendors import NVIDIA
from wheelkiln.shrink.shrinking import Request, shrink

MEMBER = "demo/k.fatbin"


def content(wheel, name=MEMBER):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(name)


def extents(data):
    return list(fatbin.extents(io.BytesIO(data), 0, len(data)))


def units(wheel):
    found = fatbin.containers(io.BytesIO(data := content(wheel)), 0, len(data))
    return [" ".join(image.label for image in images) for images in found]


@pytest.mark.parametrize(
    ("before", "drop", "keep", "after"),
    [
        (["sm_70 sm_80 compute_90"], "7.0", "", ["sm_80 sm_90 ptx_90"]),
        (["sm_70 sm_80 compute_90"], "9.0", "", ["sm_70 sm_80 ptx_90"]),
        (["sm_70 sm_80 compute_90"], "compute_90", "", ["sm_70 sm_80"]),
        (["sm_70 sm_80 compute_90"], "", "8.6", ["sm_80"]),
        (["sm_70 sm_80 compute_90"], "", "7.0 ptx_90", ["sm_70 ptx_90"]),
        (["compute_70 sm_80 sm_90"], "", "8.6 7.0+PTX", ["sm_70 ptx_70 sm_80"]),
        (["sm_70 sm_80 sm_86", "sm_70 sm_80"], "8.0", "", ["sm_70 sm_86", "sm_70 sm_80"]),
        (["sm_70 sm_80 sm_90"], "7.0 8.0", "8.9", ["sm_80 sm_90"]),
        (["sm_50 sm_60", "sm_50 sm_80"], "5.0 6.0", "", ["sm_60", "sm_80"]),
        (["sm_80 sm_90 sm_90a"], "sm_90a", "", ["sm_80 sm_90"]),
    ],
)
def test_no_container_loses_the_last_image_of_a_kept_gpu(tmp_path, before, drop, keep, after):
    wheel = wheel_of(tmp_path, before)
    result = shrink(wheel, tmp_path / "out", Request(None, drop.split(), keep.split()))
    assert units(result.after.path) == after
    old, new = (extents(content(each)) for each in (wheel, result.after.path))
    assert [start for start, _ in new] == [start for start, _ in old]
    assert len(content(result.after.path)) == new[-1][1]


@pytest.mark.parametrize(
    ("drop", "keep", "message"),
    [
        ("8.6", "", "--drop: the wheel has no code that is spelled 8.6.\n  It has sm_70, sm_80."),
        ("", "6.0", "--keep: nothing in the wheel runs on 6.0"),
        ("7.0", "sm_70", "sm_70 is in --drop too"),
        ("7.0 8.0", "", "would drop all GPU code"),
        ("V100", "", "That GPU has 7.0"),
    ],
)
def test_lists_that_cannot_be_meant_are_refused(tmp_path, drop, keep, message):
    wheel = wheel_of(tmp_path, ["sm_70 sm_80"])
    with pytest.raises(ConfigError, match=message):
        shrink(wheel, tmp_path / "out", Request(None, drop.split(), keep.split()))


@pytest.mark.parametrize(
    ("offset", "new", "named"),
    [(4, b"\2", "unknown version"), (18, b"\2", "unknown kind"), (61, b"\1", "unknown flags")],
)
def test_a_container_that_is_not_understood_is_left_alone(tmp_path, capsys, offset, new, named):
    odd = patched(content(wheel_of(tmp_path, ["sm_70 sm_80"] * 2)), offset, new)
    result = shrink(make_wheel(tmp_path, {MEMBER: odd}), tmp_path / "out", Request(drop=["7.0"]))

    assert units(result.after.path) == ["sm_70 sm_80", "sm_80"]
    said = capsys.readouterr().err
    assert f"{MEMBER} has 1 container with" in said and named in said


def test_a_limit_stops_at_the_first_step_that_fits(tmp_path):
    files = {MEMBER: content(wheel_of(tmp_path, ["sm_70 sm_80"])), "demo/text": b"text " * 9000}
    wheel = make_wheel(tmp_path, files, method=zipfile.ZIP_STORED)

    def steps(limit):
        return list(shrink(wheel, tmp_path / "out", Request(limit, ["7.0"], [], True)).savings)

    assert steps(10**6) == []
    assert (tmp_path / "out" / wheel.name).read_bytes() == wheel.read_bytes()
    assert steps(6000) == ["strip", "deflate"]
    assert steps(4000) == ["strip", "deflate", "drop"]


def test_signatures_go_and_modes_and_the_name_stay(tmp_path):
    wheel = make_wheel(
        tmp_path, {"Demo-1.0.dist-info/RECORD.jws": b"{}"}, name="Demo-1.0-7-py3-none-any.whl"
    )
    with zipfile.ZipFile(wheel, "a") as archive:
        (tool := zipfile.ZipInfo("demo/tool.fatbin")).external_attr = 0o100755 << 16
        archive.writestr(tool, content(wheel_of(tmp_path / "other", ["sm_70 sm_80"])))

    shrink(wheel, tmp_path / "out", Request(drop=["7.0"]))

    with zipfile.ZipFile(tmp_path / "out" / wheel.name) as archive:
        assert not any(name.endswith(".jws") for name in archive.namelist())
        assert archive.getinfo(tool.filename).external_attr >> 16 == 0o100755


def test_the_input_is_never_replaced_and_a_damaged_one_is_refused(tmp_path):
    wheel = make_wheel(tmp_path, method=zipfile.ZIP_STORED)
    with pytest.raises(ConfigError, match="never changes"):
        shrink(wheel, tmp_path, Request())
    wheel.write_bytes(wheel.read_bytes().replace(b"ANSWER", b"answer"))
    with pytest.raises(ConfigError, match="is damaged"):
        shrink(wheel, tmp_path / "out", Request())


def flip_a_byte(file, images, kept, keep_only=editing.keep_only):
    keep_only(file, images, kept)
    file.seek(images[0].start + 500)
    file.write(b"wrong")


def lose_an_image(file, images, kept, keep_only=editing.keep_only):
    keep_only(file, images, kept[1:])


@pytest.mark.parametrize("faulty", [flip_a_byte, lose_an_image])
def test_a_wrong_edit_fails_the_check_and_gets_no_name(tmp_path, monkeypatch, faulty):
    monkeypatch.setitem(vars(NVIDIA), "keep_only", faulty)
    with pytest.raises(WheelkilnError, match="has other GPU code"):
        shrink(wheel_of(tmp_path, ["sm_70 sm_80 sm_90"]), tmp_path / "out", Request(drop=["7.0"]))
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("name", ["small.whl", "notes.txt"])
def test_the_output_must_be_a_directory(tmp_path, name):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ConfigError, match=r"-o: .* is not a directory"):
        shrink(make_wheel(tmp_path), tmp_path / name, Request())


@pytest.mark.parametrize("limit", [None, 10**6])
def test_a_directory_that_cannot_be_made_is_named(tmp_path, limit):
    wheel = make_wheel(tmp_path)
    with pytest.raises(WheelkilnError, match="-o: cannot write in"):
        shrink(wheel, wheel / "out", Request(limit))


def test_zstd_is_left_out_where_it_makes_the_wheel_larger(tmp_path, capsys):
    fatbin = bytearray(content(wheel_of(tmp_path, ["sm_70 sm_80 sm_86 sm_90"])))
    shared = bytes(random.Random(0).choices(range(64), k=1900))
    (images,) = NVIDIA.containers(io.BytesIO(fatbin), 0, len(fatbin))
    for number, image in enumerate(images):
        fatbin[image.end - 2000 : image.end] = (
            shared + bytes([number]) * 50 + bytes(range(number, 2 * 50 + number, 2))
        )
    wheel = make_wheel(tmp_path, {MEMBER: elf_with(is_linked=True, nv_fatbin=bytes(fatbin))})
    result = shrink(wheel, tmp_path / "out", Request(recompress=True))

    assert content(result.after.path) == content(wheel)
    assert min(result.savings.values()) == result.savings["recompress"] == 0
    assert "zstd would make this wheel larger" in capsys.readouterr().err


def compressible(*units):
    """Containers whose repeats lie further apart than deflate sees, so that zstd saves much."""
    return fatbin_of(units, 40_000, noise=lambda dice, size: dice.randbytes(size) * 3)


@pytest.mark.parametrize(
    ("binary", "reason"),
    [
        (elf_with(is_linked=True, nv_fatbin=compressible("sm_50 sm_80")), None),
        (elf_with(is_linked=True, nv_fatbin=compressible("sm_37 sm_80", "sm_80")), "has sm_37"),
        (elf_with(is_linked=True, nv_fatbin=compressible("ptx_35 sm_80")), "has ptx_35"),
        (elf_with(nv_fatbin=compressible("sm_80")), "may be read by a linker"),
        (compressible("sm_80"), "may be read by a linker"),
    ],
    ids=["linked", "Kepler", "Kepler's PTX", "object file", "loose"],
)
def test_zstd_is_offered_and_used_only_where_a_newer_driver_is_all_it_costs(
    project, tmp_path, binary, reason
):
    wheel = make_wheel(tmp_path, {MEMBER: binary})
    limit = f"--limit={wheel.stat().st_size * 9 // 10}c"

    verdict = project.run("size", wheel, limit, status=1).stderr
    said = project.run("shrink", wheel, "-o", "out", "--recompress").stderr

    assert ("--recompress" in verdict) == (reason is None)
    assert (content(project.root / "out" / wheel.name) == binary) == (reason is not None)
    assert (f"{MEMBER} is not recompressed: it {reason}" in said) == (reason is not None)


def test_a_binary_is_recompressed_once_its_kepler_code_is_dropped(tmp_path):
    binary = elf_with(is_linked=True, nv_fatbin=compressible("sm_35 sm_80"))
    wheel = make_wheel(tmp_path, {MEMBER: binary})
    result = shrink(wheel, tmp_path / "out", Request(drop=["3.5"], recompress=True))
    assert result.savings["recompress"] > 0 and result.after.oldest_driver == 550


@pytest.mark.parametrize("typed", ["[sm_70, sm_80]", '["7.0", "8.0"]', "'7.0;8.0'"])
def test_a_list_can_be_pasted(project, tmp_path, typed):
    wheel = wheel_of(tmp_path, ["sm_70 sm_80 sm_90"])
    project.run("shrink", wheel, "-o", tmp_path / "out", "--drop", typed)
    assert units(tmp_path / "out" / wheel.name) == ["sm_90"]


def test_a_limit_that_is_met_already_says_that_nothing_was_dropped(project, tmp_path):
    wheel = wheel_of(tmp_path, ["sm_70 sm_80"])
    said = project.run("shrink", wheel, "-o", "out", "--drop=7.0", "--limit=1M").stderr
    assert "No step was taken" in said


def test_an_unmet_limit_proposes_only_what_could_help(project, tmp_path):
    def said(wheel):
        return project.run("shrink", wheel, "-o", "out", "--limit=100c", status=1).stderr

    assert "no GPU code to drop" in said(make_wheel(tmp_path))
    assert "--recompress" not in said(wheel_of(tmp_path, ["sm_70 sm_80"]))


def test_the_size_verdict_states_the_limit_as_people_do(project, tmp_path):
    wheel = wheel_of(tmp_path, ["sm_70 sm_80"])
    said = project.run("size", wheel, "--limit=3k", status=1).stderr
    assert (
        f"fit {console.format_command([wheel])} --limit 3k" in said and "wheelkiln size" not in said
    )


def test_fit_warns_of_keeping_a_gpu_that_has_no_code(project, tmp_path):
    said = project.run("fit", wheel_of(tmp_path, ["sm_80"]), "--keep=7.0,8.6").stderr
    assert "runs on 7.0 even now" in said and "8.6" not in said


@pytest.mark.parametrize("added", [" (1)", "(2)"])
def test_a_renamed_download_is_told_its_name(project, tmp_path, added):
    wheel = make_wheel(tmp_path)
    copy = wheel.rename(wheel.with_stem(wheel.stem + added))
    hint = f"Rename the file to {wheel.name}."

    assert hint in project.run("check", copy, status=1).stdout
    assert hint in project.run("shrink", copy, "-o", "out").stderr


def test_a_gpu_that_only_some_libraries_lose_is_told_which(project, tmp_path):
    old, new = (content(wheel_of(tmp_path, [unit])) for unit in ("sm_70 sm_75", "sm_75 sm_80"))
    wheel = make_wheel(tmp_path, {"demo/old.fatbin": old, "demo/new.fatbin": new})
    said = project.run("shrink", wheel, "-o", "out", "--drop=7.5").stdout
    assert "Becomes none: 7.5 (T4, RTX 20)\n  only in demo/new.fatbin\n" in said


def test_a_list_with_spaces_gets_a_hint(project, tmp_path):
    wheel = wheel_of(tmp_path, ["sm_70 sm_80 sm_90"])
    said = project.run("shrink", wheel, "-o", "out", "--drop", "sm_70", "sm_80", status=2).stderr
    assert "with commas" in said


@pytest.mark.parametrize("checksum", ["k.fatbin.hmac", ".k.fatbin.hmac", "k.fatbin.chk", "k.chk"])
def test_a_binary_with_a_checksum_beside_it_is_left_alone(tmp_path, capsys, checksum):
    code = content(wheel_of(tmp_path, ["sm_70 sm_80"]))
    wheel = make_wheel(tmp_path, {MEMBER: code, f"demo/{checksum}": b"0", "other/k.fatbin": code})
    result = shrink(wheel, tmp_path / "out", Request(drop=["7.0"], recompress=True)).after.path

    assert content(result) == code != content(result, "other/k.fatbin")
    assert capsys.readouterr().err.count(f"{MEMBER} is left alone") == 1
