"""Reads static libraries, which are archives of object files in the format of ar."""

import io
from collections.abc import Iterator
from typing import IO

from wheelkiln.binary.sections import Unreadable, decode_name

ARCHIVE_MAGIC = b"!<arch>\n"
THIN_ARCHIVE_MAGIC = b"!<thin>\n"

# Each member has a header of text, with fields that are padded with spaces.
_HEADER_BYTES = 60
_NAME_FIELD = slice(0, 16)
_SIZE_FIELD = slice(48, 58)
_HEADER_ENDING = b"`\n"


def members(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and the content of each object file in a static library.

    The archive's own tables, of symbols and of long names, are left out.
    """
    file.seek(len(ARCHIVE_MAGIC))
    long_names = b""
    while header := file.read(_HEADER_BYTES):
        name = header[_NAME_FIELD].rstrip()
        content = _read_content(file, header)
        if name == b"//":
            long_names = content
        elif name.startswith(b"/") and name[1:].isdigit():
            # GNU gives a long name as an offset into the table of long names.
            offset = int(name[1:])
            long_name, _, _ = long_names[offset:].partition(b"/\n")
            yield decode_name(long_name), io.BytesIO(content)
        elif name.startswith(b"#1/") and name[3:].isdigit():
            # BSD gives a long name's length, and the name precedes the content.
            length = int(name[3:])
            long_name = content[:length].rstrip(b"\0")
            yield decode_name(long_name), io.BytesIO(content[length:])
        elif not name.startswith(b"/"):  # The table of symbols is named with a slash.
            yield decode_name(name.removesuffix(b"/")), io.BytesIO(content)


def _read_content(file: IO[bytes], header: bytes) -> bytes:
    """Read the content that follows a member's header, and move on to the next header."""
    corrupt = Unreadable("is a corrupt archive, or is cut off")
    size_text = header[_SIZE_FIELD].strip()
    if header[_SIZE_FIELD.stop :] != _HEADER_ENDING or not size_text.isdigit():
        raise corrupt
    size = int(size_text)
    content = file.read(size)
    if len(content) < size:
        raise corrupt
    file.read(size % 2)  # Headers start at even offsets.
    return content
