import io
import os
import random
import subprocess
import sys
import threading
import tracemalloc
import zipfile
from pathlib import Path

import pytest
import zlib_ng.zlib_ng
from installer.sources import WheelFile
from support.tools import require

from wheelkiln.errors import WheelkilnError
from wheelkiln.wheel.deflate import CHUNK
from wheelkiln.wheel.members import opened
from wheelkiln.wheel.writer import write_dist_info, write_wheel
from wheelkiln.wheel.zipwriter import writing_zip

EPOCH = 1_700_000_000
TEXT = b"".join(b"%d,row\n" % (n * n % 9973) for n in range(400_000))
PIP = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check"]


@pytest.fixture
def pack(described, root, tmp_path):
    def run(members, lines="", tag="py3-none-any", epoch=EPOCH, **options):
        distribution = described(lines)
        return write_wheel(
            tmp_path / "out", distribution, root, tag, members, epoch=epoch, **options
        )

    return run


def unzip(*arguments):
    return subprocess.check_output([require("unzip", "apt-get install unzip"), *arguments])


def judge(wheel):
    unzip("-tq", wheel)
    with WheelFile.open(wheel) as source:
        source.validate_record()


@pytest.mark.parametrize("compression", ["fast", "default", "best"])
def test_members_of_every_size_read_back(pack, compression):
    members = {f"p/{n}": TEXT[:n] for n in (0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK)}
    members['p/ü, "x".bin'] = random.Random(0).randbytes(CHUNK + 9)
    wheel = pack(members, compression=compression)
    judge(wheel)
    with zipfile.ZipFile(wheel) as archive:
        assert {name: archive.read(name) for name in members} == members
        assert not any(info.flag_bits & 8 for info in archive.infolist())


@pytest.mark.parametrize("installer", [PIP, [sys.executable, "-m", "uv", "--no-cache", "pip"]])
def test_installs_and_runs(pack, lay_out, tmp_path, installer):
    lay_out({"LICENSE": "terms"})
    members = {"p/__init__.py": b"def main(): print(42)", "p/rows": TEXT}
    wheel, site = pack(members, 'scripts = {answer = "p:main"}'), tmp_path / "site"
    subprocess.run([*installer, "install", "-q", "--no-index", "--target", site, wheel], check=True)
    assert subprocess.check_output(site / "bin/answer", env={"PYTHONPATH": site}) == b"42\n"
    assert (site / "p/rows").read_bytes() == TEXT
    assert (site / "fast_ops-1.0.dist-info/licenses/LICENSE").read_text() == "terms"


def test_prepared_metadata_is_the_wheels(pack, described, root, tmp_path):
    tag = "cp311-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64"
    info = write_dist_info(tmp_path, described(), root, tag)
    with zipfile.ZipFile(pack({}, tag=tag)) as archive:
        for name in (f"{info}/METADATA", f"{info}/WHEEL"):
            assert archive.read(name) == (tmp_path / name).read_bytes()
    assert (tmp_path / info / "WHEEL").read_text().splitlines()[2:] == [
        "Root-Is-Purelib: false",
        "Tag: cp311-abi3-manylinux_2_17_x86_64",
        "Tag: cp311-abi3-manylinux2014_x86_64",
    ]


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


def zipped(data, threads):
    stream, before = io.BytesIO(), threading.active_count()
    with writing_zip(stream, epoch=0, level=6, threads=threads) as archive, opened(data) as content:
        archive.add("a", content, len)
        started = threading.active_count() - before
    return stream.getvalue(), started


def test_threads_change_no_byte_and_start_only_for_large_input():
    (alone, _), (shared, started) = zipped(TEXT, 1), zipped(TEXT, 5)
    assert alone == shared
    assert started > 0
    assert zipped(TEXT[:500_000], 5)[1] == 0


def test_best_is_no_larger_than_wheel_pack(pack, tmp_path):
    members = {f"p/{path.name}": path for path in Path(os.__file__).parent.glob("[a-d]*.py")}
    members |= {"p/core.so": Path(zlib_ng.zlib_ng.__file__), "p/rows": TEXT}
    wheel = pack(members, compression="best")
    unzip("-q", wheel, "-d", tmp_path / "tree")
    subprocess.run([sys.executable, "-m", "wheel", "pack", "tree"], cwd=tmp_path, check=True)
    assert wheel.stat().st_size <= (tmp_path / wheel.name).stat().st_size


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


def test_zip64_member_over_4_gib_in_bounded_memory(pack, root):
    size = (4 << 30) + 5
    with (root / "big").open("wb") as sparse:
        sparse.truncate(size)
    tracemalloc.start()
    try:
        wheel = pack({"p/big": root / "big", "p/next": b"x"}, compression="fast")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 << 20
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
        with writing_zip(sparse, epoch=0, level=2) as archive, opened(TEXT) as content:
            archive.add("a", content, len)
    assert unzip("-p", tmp_path / "far.zip", "a") == TEXT
