"""Deflates a stream in chunks that compress independently and join into one standard stream."""

from deflate import deflate_compress
from zlib_ng import zlib_ng

from wheelkiln.wheel.finalblock import RAW_DEFLATE, make_joinable

# No match reaches across a cut between chunks, which at this size costs about 0.1%.
CHUNK = 4 << 20
# The levels of libdeflate, by the values of the setting `compression`. From 10 on it seeks the
# best parse; 12 takes twice as long for another 0.1%.
LEVELS = {"none": 0, "fast": 1, "default": 4, "best": 10}
# Small members get one level more, or a wheel of many would be 2% larger than zlib makes it.
_SMALL_CHUNK = 512 << 10


def deflate(chunk: bytes, is_last: bool, level: int) -> bytes | bytearray:
    """Return one chunk of a member, deflated so that the next chunk's bytes can be appended.

    Only the chunk that `is_last` ends the stream. `level` is one of libdeflate's.
    """
    if level == LEVELS["none"]:
        return _deflate_with_zlib(chunk, is_last, zlib_ng.Z_NO_COMPRESSION)
    if level == LEVELS["default"] and len(chunk) < _SMALL_CHUNK:
        level += 1
    stream = deflate_compress(chunk, level)
    usable = stream if is_last else make_joinable(stream, chunk)
    if usable:
        return usable
    return _deflate_with_zlib(chunk, is_last, zlib_ng.Z_DEFAULT_COMPRESSION)


def _deflate_with_zlib(chunk: bytes, is_last: bool, zlib_level: int) -> bytes:
    """Deflate a chunk with zlib-ng, which unlike libdeflate can leave a stream unfinished."""
    compressor = zlib_ng.compressobj(zlib_level, wbits=RAW_DEFLATE)
    ending = zlib_ng.Z_FINISH if is_last else zlib_ng.Z_SYNC_FLUSH
    return compressor.compress(chunk) + compressor.flush(ending)
