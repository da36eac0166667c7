"""Writes wheels, with the WHEEL and RECORD files that describe them."""

import hashlib
from pathlib import Path

from wheelkiln import __version__
from wheelkiln.files import remove_abandoned, replacing
from wheelkiln.wheel.deflate import LEVELS
from wheelkiln.wheel.members import Members, Packed, Source, check_names, opened
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.record import RecordRow, encode_hash, format_record
from wheelkiln.wheel.reuse import MemberCache
from wheelkiln.wheel.tags import Tags
from wheelkiln.wheel.zipwriter import Header, ZipWriter, writing_zip


def write_wheel(
    wheel: Wheel,
    directory: Path,
    *,
    epoch: int,
    compression: str = "default",
    reuse: Path | None = None,
    copy_compressed: bool = False,
    may_replace: bool = True,
) -> Path:
    """Write the wheel into `directory`, and return its path. A failure leaves no part of it.

    `epoch` is the time that every member gets, in seconds since 1970. `reuse` is a directory in
    which deflated members are kept from one call to the next. With `copy_compressed`, members
    that lie in another wheel are copied as they are stored there, and not deflated again.
    Without `may_replace`, a file that has the wheel's name and other bytes is an error.
    """
    path = directory / str(wheel.name)
    level = LEVELS[compression]
    members = _with_wheel_file(wheel, wheel.members)
    check_names(members)
    remove_abandoned(directory)
    # The metadata goes last, where an installer finds it with one range request.
    metadata_prefix = f"{wheel.dist_info}/"
    names = sorted(members, key=lambda name: (name.startswith(metadata_prefix), name))
    cache = MemberCache(reuse, level) if reuse else None

    rows = []
    with (
        replacing(path, may_replace=may_replace) as file,
        writing_zip(file, epoch=epoch, level=level) as writer,
    ):
        for name in names:
            source = members[name]
            row = None
            if cache and isinstance(source, Path):
                row = cache.reuse(writer, name, source)
            elif copy_compressed and isinstance(source, Packed):
                row = _copy_member(writer, name, source)
            if row is None:
                row = _deflate_member(writer, name, source)
            rows.append(row)
        record_name = f"{wheel.dist_info}/RECORD"
        _deflate_member(writer, record_name, format_record(rows, record_name))
    if cache:
        cache.save(path, writer.headers, rows)
    return path


def write_dist_info(wheel: Wheel, directory: Path) -> str:
    """Write the wheel's .dist-info directory, without RECORD, into `directory`. Return its name."""
    for name, source in _with_wheel_file(wheel, wheel.dist_info_members).items():
        with opened(source) as content, replacing(directory / name) as file:
            file.write(content.stream.read())
    return wheel.dist_info


def _with_wheel_file(wheel: Wheel, members: Members) -> Members:
    """Return `members` with a WHEEL file that states the wheel's tags, unless they have one."""
    content = format_wheel_file(wheel.name.tags, is_pure=wheel.name.platforms == ["any"])
    return {f"{wheel.dist_info}/WHEEL": content, **members}


def format_wheel_file(tags: Tags, *, is_pure: bool) -> bytes:
    """Return the content of WHEEL. `is_pure` says that the files go to purelib, not platlib."""
    lines = [
        "Wheel-Version: 1.0",
        f"Generator: wheelkiln {__version__}",
        f"Root-Is-Purelib: {'true' if is_pure else 'false'}",
    ]
    lines += [f"Tag: {tag}" for tag in tags]
    return "".join(f"{line}\n" for line in lines).encode()


def _deflate_member(writer: ZipWriter, name: str, source: Source) -> RecordRow:
    """Deflate a member into the ZIP file, and return its row for RECORD."""
    digest = hashlib.sha256()
    with opened(source) as content:
        writer.add(name, content, digest.update)
    return RecordRow(name, encode_hash(digest.digest()), content.size)


def _copy_member(writer: ZipWriter, name: str, source: Packed) -> RecordRow:
    """Copy a member as another wheel stores it, and return its row for RECORD."""
    entry = source.entry
    sha256 = source.sha256
    if sha256 is None:
        digest = hashlib.sha256()
        for chunk in source.archive.chunks(entry):
            digest.update(chunk)
        sha256 = digest.digest()
    header = Header(
        name=name.encode(),
        mode=source.mode,
        size=entry.file_size,
        crc=entry.CRC,
        method=entry.compress_type,
        compressed_size=entry.compress_size,
    )
    writer.add_compressed(header, source.archive.compressed_chunks(entry))
    return RecordRow(name, encode_hash(sha256), entry.file_size)
