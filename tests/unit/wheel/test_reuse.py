"""Members that are taken from the last wheel."""

import errno
import os
from pathlib import Path

import pytest
from support.packing import TEXT

from wheelkiln import __version__
from wheelkiln.cache import load_checked, store_checked
from wheelkiln.wheel import deflate, finalblock, reuse, zipwriter

SIZE = 20_000


@pytest.fixture
def repack(pack, root, lay_out, tmp_path, monkeypatch):
    """Gives the wheel, and how many of the two large members were deflated for it."""
    lay_out({"a": TEXT[:SIZE], "b": TEXT[-SIZE:]})
    sizes, original = [], zipwriter.deflate
    monkeypatch.setattr(zipwriter, "deflate", lambda c, *r: sizes.append(len(c)) or original(c, *r))
    monkeypatch.setattr(reuse, "is_settled", bool)

    def run(first=b"", **options):
        sizes.clear()
        members = {"0": first, "a": root / "a", "b": root / "b"}
        return pack(members, reuse=tmp_path / "kept", **options), sizes.count(SIZE)

    return run


def test_members_are_found_again_after_they_moved(repack):
    expected = repack()[0].read_bytes()
    assert repack(b"pushes the others back")[1] == 0
    wheel, deflated = repack()
    assert (wheel.read_bytes(), deflated) == (expected, 0)
    assert repack(compression="fast")[1] == 2


@pytest.mark.parametrize(("damage", "lost"), [("overwritten", 1), ("emptied", 2), ("removed", 0)])
def test_what_happens_to_the_last_wheel_does_not_reach_the_next(repack, damage, lost):
    wheel, _ = repack()
    expected = wheel.read_bytes()
    if damage == "removed":
        wheel.unlink()
    else:
        wheel.write_bytes(b"" if damage == "emptied" else bytes(200) + expected[200:])
    assert repack()[1] == lost
    assert wheel.read_bytes() == expected


@pytest.mark.parametrize("module", [deflate, finalblock, zipwriter])
def test_members_that_other_code_of_the_same_version_wrote_are_not_reused(
    repack, monkeypatch, tmp_path, module
):
    repack()
    (tmp_path / "other.py").write_bytes(Path(module.__file__).read_bytes() + b"# changed")
    monkeypatch.setattr(module, "__file__", str(tmp_path / "other.py"))
    assert [repack()[1], repack()[1]] == [2, 0]


@pytest.mark.parametrize(
    ("library", "name"),
    [
        (reuse.libdeflate, "__version__"),
        (reuse.zlib_ng, "ZLIBNG_RUNTIME_VERSION"),
        (reuse, "binding_version"),
    ],
)
def test_members_that_another_compressor_wrote_are_not_reused(repack, monkeypatch, library, name):
    repack()
    monkeypatch.setattr(library, name, "0.0")
    assert repack()[1] == 2


def test_members_that_are_known_only_by_a_version_are_not_reused(repack, tmp_path):
    repack()
    index = tmp_path / "kept/index"
    _, entries = load_checked(index)
    older = [__version__, reuse.libdeflate.__version__, reuse.zlib_ng.ZLIBNG_VERSION, 4]
    store_checked(index, [older, entries])
    assert repack()[1] == 2


def test_a_wheel_on_another_file_system_is_copied(repack, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    assert [repack()[1], repack()[1]] == [2, 0]
