"""Deflates a member whole, or in chunks that compress independently and join into one stream.

libdeflate packs tighter than zlib-ng, but ends every stream with a final block. So it gets the
members that are one chunk. The chunks of a larger member go to zlib-ng, which can itself end one
so that another may follow. Only the level `best` is worth editing libdeflate's chunks instead,
and each such edit is proved by inflating the chunk.
"""

import os
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from deflate import DeflateError, deflate_compress, deflate_decompress
from zlib_ng import zlib_ng

from wheelkiln.wheel.finalblock import (
    RAW_DEFLATE,
    WINDOW_BYTES,
    possible_dynamic_blocks,
    possible_stored_blocks,
)

# The largest chunk. libdeflate matches nothing across a cut, which at this size costs about 0.1%.
CHUNK = 4 << 20
# zlib-ng is given the end of the chunk before, so its cuts cost nothing. Small chunks are faster.
_ZLIB_CHUNK = 1 << 20
_SMALL_MEMBER = 512 << 10

_EMPTY_STORED_BLOCK = b"\0\0\xff\xff"  # after three zero bits, and padding to a whole byte
_PROBE_BYTES = 32
_PROBE_HEADER = b"\x01\x20\x00\xdf\xff"  # of a final, uncompressed block of that many bytes
# Each proof inflates the chunk, and some data is full of what looks like a header.
_MOST_PROOFS = 6


class Level(NamedTuple):
    """How hard to deflate, in the terms of each library."""

    libdeflate: int
    libdeflate_if_small: int
    zlib: int
    joins_libdeflate: bool = False  # Then zlib-ng gets only a chunk for which no edit is proved.

    def chunk_size(self, member_size: int) -> int:
        """Return the size of the chunks into which a member is cut."""
        if member_size <= CHUNK or self.joins_libdeflate:
            return CHUNK
        return _ZLIB_CHUNK


# The levels, by the values of the setting `compression`.
LEVELS = {
    "none": Level(libdeflate=0, libdeflate_if_small=0, zlib=0),
    # zlib-ng's level 1 has only fixed codes, which make GPU code a fifth larger.
    "fast": Level(libdeflate=1, libdeflate_if_small=1, zlib=2),
    # Without a level more for small members, a wheel of many would be 2% larger than with zlib.
    "default": Level(libdeflate=4, libdeflate_if_small=5, zlib=4),
    # From 10 on, libdeflate seeks the best parse. 12 takes twice as long for another 0.1%.
    "best": Level(libdeflate=10, libdeflate_if_small=10, zlib=6, joins_libdeflate=True),
}


def deflate(chunk: bytes, level: Level, previous: bytes, is_last: bool) -> bytes | bytearray:
    """Return one chunk of a member, deflated so that the next chunk's bytes can be appended.

    `previous` is the chunk before it, which is empty for the first. Only the chunk that `is_last`
    ends the stream.
    """
    if is_last and not previous:
        is_small = len(chunk) < _SMALL_MEMBER
        return deflate_compress(chunk, level.libdeflate_if_small if is_small else level.libdeflate)
    if level.joins_libdeflate:
        stream = deflate_compress(chunk, level.libdeflate)
        if is_last:
            return stream
        for edited in islice(_propose_edits(stream, chunk), _MOST_PROOFS):
            if is_joinable(edited, chunk):
                return edited
    compressor = zlib_ng.compressobj(level.zlib, wbits=RAW_DEFLATE, zdict=previous[-WINDOW_BYTES:])
    ending = zlib_ng.Z_FINISH if is_last else zlib_ng.Z_SYNC_FLUSH
    return compressor.compress(chunk) + compressor.flush(ending)


def is_joinable(stream: bytes | bytearray, plain: bytes) -> bool:
    """Return whether `stream` inflates to `plain`, and leaves the inflater waiting for a block.

    A last block of random bytes is appended, and all is inflated from the first bit. Those bytes
    come out after `plain` only if no earlier block was final and the stream ended between blocks,
    at a whole byte. They are random so that no data can imitate them, and are written nowhere.
    """
    probe = os.urandom(_PROBE_BYTES)
    size = len(plain) + len(probe)
    try:
        inflated = deflate_decompress(stream + (_PROBE_HEADER + probe), size)
    except DeflateError:
        return False
    return len(inflated) == size and inflated.startswith(plain) and inflated.endswith(probe)


def _propose_edits(stream: bytearray, plain: bytes) -> Iterator[bytearray]:
    """Yield copies of the deflated `plain` that may be joinable, the most likely first."""
    for start in possible_stored_blocks(stream, plain):
        yield _with_bit_flipped(stream, start, ending=b"")
    # An empty stored block brings a dynamic one to a whole byte. Its three bits of header may fit
    # into the padding of the last byte, which is zeros.
    endings = [b"\0" + _EMPTY_STORED_BLOCK]
    if stream[-1] >> 5 == 0:
        endings.insert(0, _EMPTY_STORED_BLOCK)
    for start in possible_dynamic_blocks(stream):
        for ending in endings:
            yield _with_bit_flipped(stream, start, ending)


def _with_bit_flipped(stream: bytearray, position: int, ending: bytes) -> bytearray:
    """Return a copy of the stream with one bit inverted, and with `ending` appended."""
    edited = stream + ending
    edited[position // 8] ^= 1 << (position % 8)
    return edited
