"""Deflates a stream in chunks that compress independently and join into one standard stream."""

from deflate import deflate_compress
from zlib_ng import zlib_ng

from wheelkiln.wheel.finalblock import reopened

# No match reaches across a cut, which at this size costs about 0.1%.
CHUNK = 4 << 20
# libdeflate's. From 10 on it seeks the best parse; 12 takes twice as long for another 0.1%.
LEVELS = {"none": 0, "fast": 1, "default": 4, "best": 10}
# Small members get one level more, or a wheel of many would be 2% larger than zlib makes it.
_SMALL = 512 << 10


def deflate(chunk: bytes, last: bool, level: int) -> bytes | bytearray:
    if level == LEVELS["default"] and len(chunk) < _SMALL:
        level += 1
    if level:
        stream = deflate_compress(chunk, level)
        if joinable := stream if last else reopened(stream, chunk):
            return joinable
    compressor = zlib_ng.compressobj(level and zlib_ng.Z_DEFAULT_COMPRESSION, wbits=-15)
    ending = zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH
    return compressor.compress(chunk) + compressor.flush(ending)
