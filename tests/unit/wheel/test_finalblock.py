"""Streams that another can follow, judged by the standard zlib."""

import random
import zlib

import pytest
from deflate import deflate_compress
from support.packing import TEXT

from wheelkiln.wheel.deflate import deflate
from wheelkiln.wheel.finalblock import make_joinable

NOISE = random.Random(0).randbytes(70_000)
FIXED = b"abc" * 30


def joined(first):
    inflater = zlib.decompressobj(-15)
    plain = inflater.decompress(first + zlib.compress(b"next", wbits=-15))
    assert inflater.eof and not inflater.unused_data
    return plain


def first_block_type(stream):
    return ("stored", "fixed", "dynamic")[stream[0] >> 1 & 3]


@pytest.mark.parametrize("level", [1, 4, 10])
def test_a_dynamic_ending_at_any_bit(level):
    added = set()
    for size in range(2000, 2032):
        stream = deflate_compress(TEXT[:size], level)
        assert first_block_type(stream) == "dynamic"
        result = make_joinable(stream.copy(), TEXT[:size])
        assert joined(result) == TEXT[:size] + b"next"
        added.add(len(result) - len(stream))
    assert added == {4, 5}  # with and without room for the next header in the last byte


@pytest.mark.parametrize("size", [32, 1000, 0xFFFF, len(NOISE)])
def test_a_stored_ending(size):
    stream = deflate_compress(NOISE[:size], 4)
    assert first_block_type(stream) == "stored"
    assert joined(make_joinable(stream, NOISE[:size])) == NOISE[:size] + b"next"


@pytest.mark.parametrize("ending", [NOISE, TEXT[:40_000]], ids=["stored", "dynamic"])
def test_a_last_block_that_follows_others(ending):
    for size in range(20_000, 20_008):
        plain = TEXT[:size] + NOISE[::-1][:20_000] + TEXT[:size] + ending
        assert joined(make_joinable(deflate_compress(plain, 4), plain)) == plain + b"next"


def test_a_deflate_stream_inside_the_data_is_not_taken_for_the_ending():
    plain = NOISE + zlib.compress(TEXT[:5000], wbits=-15)
    assert joined(make_joinable(deflate_compress(plain, 4), plain)) == plain + b"next"


def test_an_ending_with_fixed_codes_is_deflated_another_way():
    stream = deflate_compress(FIXED, 4)
    assert first_block_type(stream) == "fixed"
    assert make_joinable(stream, FIXED) is None
    assert joined(deflate(FIXED, False, 4)) == FIXED + b"next"


@pytest.mark.parametrize("level", [1, 4, 10])
def test_an_ending_of_zeros_whose_length_a_flipped_bit_changes(level):
    for size in range(3000, 40_000, 258):
        for plain in (bytes(size), b"ab" * 9 + bytes(258 * (size // 100) + 1)):
            assert joined(deflate(plain, False, level)) == plain + b"next"


def test_a_stored_block_inside_the_data_is_not_taken_for_the_ending():
    plain = NOISE[:9000] + zlib.compress(NOISE[9000:12_000], 0, wbits=-15)
    assert joined(deflate(plain, False, 4)) == plain + b"next"
