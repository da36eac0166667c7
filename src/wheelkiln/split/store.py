"""Deflates new members and containers before they have a place, so that their sizes are exact.

Each container is deflated by itself. Its size then does not depend on its neighbours, and equal
containers are split in the same way whichever wheel they came from.
"""

import hashlib
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, count
from pathlib import Path
from typing import IO

from zlib_ng import zlib_ng

from wheelkiln.binary.sections import blocks
from wheelkiln.files import open_for_writing
from wheelkiln.gpu.nvidia.wrappers import Container
from wheelkiln.machine import available_cpus
from wheelkiln.rewrite.containers import read_padded
from wheelkiln.wheel.archive import Archive
from wheelkiln.wheel.deflate import Level, deflate
from wheelkiln.wheel.members import Packed, Source, opened
from wheelkiln.wheel.zipwriter import Header, ZipWriter, writing_zip

_MAX_THREADS = 8
_MEMBER = "member"
_LIBRARY_MODE = 0o755
_FINAL_BLOCK = b"\x03\x00"  # an empty one, which ends a deflated stream


class Store:
    """Deflated bytes in files below a working directory. `stack` keeps those open."""

    def __init__(self, work: Path, level: Level, stack: ExitStack) -> None:
        self._paths = (work / f"{number}.zip" for number in count())
        self._level = level
        self._stack = stack
        self._threads = min(available_cpus(), _MAX_THREADS)
        # Each container is in both files, with its place in each by its symbol.
        self._plain = stack.enter_context(open_for_writing(work / "containers", "w+b"))
        self._deflated = stack.enter_context(open_for_writing(work / "deflated", "w+b"))
        self._plain_places: dict[str, range] = {}
        self._deflated_places: dict[str, range] = {}

    def size_of(self, symbol: str) -> int:
        """Return how many bytes a container has once it is deflated."""
        return len(self._deflated_places[symbol])

    def deflate(self, source: Source) -> Packed:
        """Return a member in its deflated form."""
        path = next(self._paths)
        digest = hashlib.sha256()
        with (
            opened(source) as content,
            open_for_writing(path, "wb") as file,
            writing_zip(file, epoch=0, level=self._level, threads=self._threads) as writer,
        ):
            writer.add(_MEMBER, content, digest.update)
        return self._open(path, digest.digest())

    def add_containers(self, path: Path, containers: Iterable[Container]) -> None:
        """Keep and deflate those containers of a file that the store does not have yet."""
        new = [each for each in containers if each.symbol not in self._plain_places]
        pending: deque[tuple[str, Future[bytes | bytearray]]] = deque()
        with ThreadPoolExecutor(self._threads) as pool:
            for container in new:
                previous = b""
                for chunk in read_padded(path, container):
                    _extend(self._plain_places, container.symbol, self._plain, chunk)
                    future = pool.submit(deflate, chunk, self._level, previous, False)
                    pending.append((container.symbol, future))
                    previous = chunk
                    if len(pending) > 2 * self._threads:
                        self._keep_deflated(*pending.popleft())
            for symbol, future in pending:
                self._keep_deflated(symbol, future)

    def assemble(self, head: bytes, symbols: Sequence[str]) -> Packed:
        """Return the deflated data library that is `head`, followed by these containers."""
        digest = hashlib.sha256(head)
        crc = zlib_ng.crc32(head)
        size = len(head)
        for chunk in _read(self._plain, (self._plain_places[symbol] for symbol in symbols)):
            digest.update(chunk)
            crc = zlib_ng.crc32(chunk, crc)
            size += len(chunk)

        start = bytes(deflate(head, self._level, b"", False))
        places = [self._deflated_places[symbol] for symbol in symbols]
        deflated_size = len(start) + sum(map(len, places)) + len(_FINAL_BLOCK)
        header = Header(_MEMBER.encode(), _LIBRARY_MODE, size, crc, compressed_size=deflated_size)
        path = next(self._paths)
        with open_for_writing(path, "wb") as file:
            writer = ZipWriter(file, epoch=0, level=self._level, threads=1)
            writer.add_compressed(
                header, chain([start], _read(self._deflated, places), [_FINAL_BLOCK])
            )
            writer.finish()
        return self._open(path, digest.digest())

    def _keep_deflated(self, symbol: str, future: "Future[bytes | bytearray]") -> None:
        _extend(self._deflated_places, symbol, self._deflated, future.result())

    def _open(self, path: Path, sha256: bytes) -> Packed:
        """Return the one member of a ZIP file that has just been written."""
        archive = Archive(path, self._stack.enter_context(path.open("rb")))
        return Packed(archive, archive.members[0], sha256)


def _extend(
    places: dict[str, range], symbol: str, file: IO[bytes], chunk: bytes | bytearray
) -> None:
    """Append the next chunk of a container to a file, and note how far the container now goes."""
    end = file.seek(0, os.SEEK_END)
    start = places[symbol].start if symbol in places else end
    places[symbol] = range(start, end + file.write(chunk))


def _read(file: IO[bytes], places: Iterable[range]) -> Iterator[bytes]:
    for place in places:
        yield from blocks(file, place.start, place.stop)
