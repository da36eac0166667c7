"""Members that are taken from the last wheel."""

import errno
import os

import pytest
from support.packing import TEXT

from wheelkiln.wheel import reuse, zipwriter

SIZE = 20_000


@pytest.fixture
def repack(pack, root, lay_out, tmp_path, monkeypatch):
    """Gives the wheel, and how many of the two large members were deflated for it."""
    lay_out({"a": TEXT[:SIZE], "b": TEXT[-SIZE:]})
    sizes, deflate = [], zipwriter.deflate
    monkeypatch.setattr(zipwriter, "deflate", lambda c, *r: sizes.append(len(c)) or deflate(c, *r))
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


def test_a_wheel_on_another_file_system_is_copied(repack, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    assert [repack()[1], repack()[1]] == [2, 0]
