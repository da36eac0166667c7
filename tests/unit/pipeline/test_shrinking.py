"""`shrink` on GPU code of a chosen shape."""

import io
import zipfile

import pytest
from support.gpu_code import wheel_of
from support.wheels import make_wheel, patched

from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.gpu.nvidia import editing, fatbin
from wheelkiln.gpu.vendors import NVIDIA
from wheelkiln.pipeline.shrinking import Request, shrink

MEMBER = "demo/k.fatbin"


def content(wheel, name=MEMBER):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(name)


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
    assert len(content(result.after.path)) == len(content(wheel))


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
