"""Deflates a stream in chunks that compress independently and join into one standard stream."""

import zlib

from zlib_ng import zlib_ng

CHUNK = 1 << 20
WINDOW = 1 << 15
# Level 1 has only fixed Huffman codes, which costs far more bytes than it saves time.
LEVELS = {"none": 0, "fast": 2, "default": 6, "best": 9}


def deflate(chunk: bytes, window: bytes, last: bool, level: int) -> bytes:
    """`window` is the input just before `chunk`, so that matches can reach back across the cut."""
    # At its highest level zlib-ng stays half a percent behind zlib's default, on GPU code.
    library = zlib if level == LEVELS["best"] else zlib_ng
    compressor = library.compressobj(level, wbits=-15, zdict=window)
    ending = zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH
    return b"".join((compressor.compress(chunk), compressor.flush(ending)))
