"""Wheels past the limits of plain ZIP, at their real size."""

import tracemalloc
import zipfile

from support.packing import TEXT, judge, unzip
from zlib_ng import zlib_ng

from wheelkiln.wheel.deflate import CHUNK, LEVELS
from wheelkiln.wheel.members import opened
from wheelkiln.wheel.zipwriter import writing_zip


def test_zip64_member_over_4_gib_in_bounded_memory(pack, root, monkeypatch):
    size = (4 << 30) + 5
    with (root / "big").open("wb") as sparse:
        sparse.truncate(size)
    monkeypatch.setattr("wheelkiln.wheel.zipwriter.available_cpus", lambda: 4)  # Each holds chunks.
    tracemalloc.start()
    try:
        wheel = pack({"p/big": root / "big", "p/next": b"x"}, compression="fast")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 << 20
    monkeypatch.setattr(zipfile, "zlib", zlib_ng)  # It inflates zeros ten times as fast.
    with zipfile.ZipFile(wheel) as archive, archive.open("p/big") as big:
        assert sum(map(len, iter(lambda: big.read(CHUNK), b""))) == size  # checks the CRC too
    unzip("-tq", wheel, "p/next")


def test_zip64_over_65535_members(pack):
    wheel = pack({f"p/{n}": b"" for n in range(65_536)})
    judge(wheel)
    assert len(unzip("-Z1", wheel).splitlines()) == 65_539


def test_zip64_offsets_past_4_gib(tmp_path):
    with (tmp_path / "far.zip").open("wb") as sparse:
        sparse.seek(5 << 30)
        with writing_zip(sparse, epoch=0, level=LEVELS["fast"]) as archive, opened(TEXT) as content:
            archive.add("a", content, len)
    assert unzip("-p", tmp_path / "far.zip", "a") == TEXT
