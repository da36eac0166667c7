"""The wheel writer, judged by unzip and installer."""

import io
import os
import random
import threading
import zipfile
from pathlib import Path

import pytest
from support.packing import TEXT, judge
from support.systems import posix_files

from wheelkiln.errors import WheelkilnError
from wheelkiln.wheel import deflate, tags
from wheelkiln.wheel.members import opened
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_dist_info
from wheelkiln.wheel.zipwriter import writing_zip


@pytest.mark.parametrize("compression", ["fast", "default", "best"])
def test_members_of_every_size_read_back(pack, compression, monkeypatch):
    monkeypatch.setattr(deflate, "CHUNK", chunk := 1 << 17)
    monkeypatch.setattr(deflate, "_ZLIB_CHUNK", chunk // 4)
    members = {f"p/{n}": TEXT[:n] for n in (0, 1, chunk - 1, chunk, chunk + 1, 2 * chunk)}
    members['p/ü, "x".bin'] = random.Random(0).randbytes(chunk + 9)
    wheel = pack(members, compression=compression)
    judge(wheel)
    with zipfile.ZipFile(wheel) as archive:
        assert {name: archive.read(name) for name in members} == members
        assert not any(info.flag_bits & 8 for info in archive.infolist())


def test_prepared_metadata_is_the_wheels(pack, described, root, tmp_path):
    tag = "cp311-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64"
    info = write_dist_info(Wheel.of(described(), root, tags.parse(tag), {}), tmp_path)
    with zipfile.ZipFile(pack({}, tag=tag)) as archive:
        for name in (f"{info}/METADATA", f"{info}/WHEEL"):
            assert archive.read(name) == (tmp_path / name).read_bytes()
    assert (tmp_path / info / "WHEEL").read_text().splitlines()[2:] == [
        "Root-Is-Purelib: false",
        "Tag: cp311-abi3-manylinux_2_17_x86_64",
        "Tag: cp311-abi3-manylinux2014_x86_64",
    ]


@posix_files
def test_reproducible(pack, root, lay_out):
    lay_out({"a": "1", "b": "2"})
    (root / "b").chmod(0o775)
    first = pack({"a": root / "a", "b": root / "b"}).read_bytes()
    (root / "a").chmod(0o600)
    (root / "b").chmod(0o700)
    os.utime(root / "a", (5, 5))
    assert pack({"b": root / "b", "a": root / "a"}).read_bytes() == first
    a, b, *_ = zipfile.ZipFile(io.BytesIO(first)).infolist()
    assert (a.external_attr >> 16, b.external_attr >> 16) == (0o100644, 0o100755)
    assert a.date_time == (2023, 11, 14, 22, 13, 20)


@pytest.mark.parametrize(("epoch", "year"), [(0, 1980), (1 << 40, 2107)])
def test_times_are_clamped_to_what_zip_can_hold(pack, epoch, year):
    with zipfile.ZipFile(pack({}, epoch=epoch)) as archive:
        assert archive.infolist()[0].date_time[0] == year


def zipped(data, threads, level=deflate.LEVELS["default"]):
    stream, before = io.BytesIO(), threading.active_count()
    with (
        writing_zip(stream, epoch=0, level=level, threads=threads) as archive,
        opened(data) as content,
    ):
        archive.add("a", content, len)
        started = threading.active_count() - before
    return stream.getvalue(), started


def test_threads_change_no_byte_and_start_only_for_large_input(monkeypatch):
    monkeypatch.setattr(deflate, "CHUNK", 1 << 20)
    (alone, _), (shared, started) = zipped(TEXT, 1), zipped(TEXT, 5)
    assert alone == shared
    assert started > 0
    assert zipped(TEXT[:500_000], 5)[1] == 0


@pytest.mark.parametrize(
    "members",
    [
        {"../a": b""},
        {"/a": b""},
        {"a\nb": b""},
        {"a": b"", "a/b/c": b""},
        {"fast_ops-1.0.dist-info/RECORD": b""},
        {"a": TEXT, "b": Path("no such file")},
    ],
)
def test_a_failure_leaves_the_older_wheel_alone(pack, members):
    wheel = pack({})
    before = wheel.read_bytes()
    with pytest.raises(WheelkilnError):
        pack(members)
    assert {path: path.read_bytes() for path in wheel.parent.iterdir()} == {wheel: before}


def test_a_file_that_changes_while_it_is_read(root, lay_out):
    lay_out({"a": "1"})
    with pytest.raises(WheelkilnError, match="changed"), opened(root / "a"):
        lay_out({"a": "12"})
