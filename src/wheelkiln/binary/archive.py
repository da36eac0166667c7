"""Reads static libraries, which are archives of objects in the format of ar."""

import io
from collections.abc import Iterator
from typing import IO

from wheelkiln.binary.elf import text
from wheelkiln.binary.sections import Unreadable

ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60


def members(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Each one's name and content, without the tables of symbols and of long names."""
    file.seek(len(ARCHIVE_MAGIC))
    long_names = b""
    while header := file.read(_HEADER_BYTES):
        name, size = header[:16].rstrip(), header[48:58].strip()
        is_sound = header[58:] == b"`\n" and size.isdigit()
        if not is_sound or len(content := file.read(int(size))) < int(size):
            raise Unreadable("is a corrupt archive, or is cut off")
        file.read(int(size) % 2)
        if name == b"//":
            long_names = content
        elif name.startswith(b"/") and name[1:].isdigit():
            yield text(long_names[int(name[1:]) :].partition(b"/\n")[0]), io.BytesIO(content)
        elif (
            name.startswith(b"#1/") and name[3:].isdigit()
        ):  # BSD's long name precedes the content.
            length = int(name[3:])
            yield text(content[:length].rstrip(b"\0")), io.BytesIO(content[length:])
        elif not name.startswith(b"/"):
            yield text(name.removesuffix(b"/")), io.BytesIO(content)
