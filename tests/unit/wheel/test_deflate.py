"""Chunks that another can follow, judged by the standard zlib."""

import random
import zlib

import pytest
from deflate import deflate_compress
from support.packing import TEXT

from wheelkiln.wheel import deflate as module
from wheelkiln.wheel.deflate import LEVELS, Level, deflate, is_joinable

NOISE = random.Random(0).randbytes(70_000)
FIXED = b"abc" * 30
BEST = LEVELS["best"]
QUICK_EDITS = Level(libdeflate=4, libdeflate_if_small=4, zlib=6, joins_libdeflate=True)


def joined(first):
    """Return what a stream inflates to with "next" after it, or None if the two do not join."""
    inflater = zlib.decompressobj(-15)
    try:
        plain = inflater.decompress(first + zlib.compress(b"next", wbits=-15))
    except zlib.error:
        return None
    return plain if inflater.eof and not inflater.unused_data else None


def bytes_added_by_edit(plain, level=BEST):
    """Check that a chunk joins. Return how it outgrew libdeflate's, or None if zlib-ng made it."""
    chunk = deflate(plain, level, b"", False)
    assert joined(chunk) == plain + b"next"
    stream = deflate_compress(plain, level.libdeflate)
    changed_bytes = sum(old != new for old, new in zip(stream, chunk, strict=False))
    return len(chunk) - len(stream) if changed_bytes == 1 else None


@pytest.mark.parametrize("level", LEVELS.values(), ids=LEVELS)
def test_chunks_that_repeat_the_one_before_join(level):
    chunks = [TEXT[:50_000], TEXT[40_000:50_000], NOISE, FIXED, FIXED, b"x"]
    stream = b""
    for previous, chunk in zip([b"", *chunks], chunks, strict=False):
        stream += deflate(chunk, level, previous, chunk is chunks[-1])
    assert zlib.decompress(stream, -15) == b"".join(chunks)


def test_a_dynamic_ending_at_any_bit():
    added = {bytes_added_by_edit(TEXT[:size]) for size in range(2000, 2032)}
    assert added == {4, 5}  # with and without room for the next header in the last byte


@pytest.mark.parametrize("size", [32, 1000, 0xFFFF, len(NOISE)])
def test_a_stored_ending(size):
    assert bytes_added_by_edit(NOISE[:size], QUICK_EDITS) == 0


@pytest.mark.parametrize("ending", [NOISE, TEXT[:40_000]], ids=["stored", "dynamic"])
def test_a_last_block_that_follows_others(ending):
    for size in range(20_000, 20_008):
        plain = TEXT[:size] + NOISE[::-1][:20_000] + TEXT[:size] + ending
        assert bytes_added_by_edit(plain, QUICK_EDITS) is not None


def test_an_ending_with_fixed_codes_is_deflated_another_way():
    assert not list(module._propose_edits(deflate_compress(FIXED, 4), FIXED))
    assert joined(deflate(FIXED, QUICK_EDITS, b"", False)) == FIXED + b"next"


def test_endings_of_zeros():
    for size in range(3000, 40_000, 258):
        for plain in (bytes(size), b"ab" * 9 + bytes(258 * (size // 100) + 1)):
            assert joined(deflate(plain, QUICK_EDITS, b"", False)) == plain + b"next"


@pytest.mark.parametrize(
    "plain",
    [
        NOISE + zlib.compress(TEXT[:5000], wbits=-15),
        NOISE[:9000] + zlib.compress(NOISE[9000:12_000], 0, wbits=-15),
        # Read one byte late, the lengths 80 7f 7f 80 and this first byte look like a header too.
        b"\x80" + NOISE[:32_639],
        b"\x80\x80" + NOISE[:32_638],
        NOISE[:0xFFFF] + b"\x80" + NOISE[::-1][:32_639],
    ],
    ids=["dynamic", "stored", "lengths", "lengths twice", "lengths of a second block"],
)
def test_data_that_looks_like_the_last_block(plain):
    assert bytes_added_by_edit(plain, QUICK_EDITS) == 0


@pytest.mark.parametrize("plain", [TEXT[:300], NOISE[:40], FIXED], ids=["text", "noise", "fixed"])
def test_the_proof_agrees_with_zlib_on_every_edit_of_one_bit(plain):
    stream = deflate_compress(plain, 10)
    proved = 0
    for position in range(8 * len(stream)):
        for ending in (b"", b"\0\0\xff\xff", b"\0\0\0\xff\xff"):
            edited = stream + ending
            edited[position // 8] ^= 1 << (position % 8)
            verdict = is_joinable(edited, plain)
            assert verdict == (joined(edited) == plain + b"next")
            proved += verdict
    assert proved == 1


@pytest.mark.parametrize("search", ["possible_stored_blocks", "possible_dynamic_blocks"])
@pytest.mark.parametrize("plain", [TEXT[:5000], NOISE], ids=["text", "noise"])
def test_wrong_proposals_give_no_wrong_byte(monkeypatch, search, plain):
    monkeypatch.setattr(module, search, lambda stream, *_: range(9, 8 * len(stream)))
    assert joined(deflate(plain, BEST, b"", False)) == plain + b"next"
