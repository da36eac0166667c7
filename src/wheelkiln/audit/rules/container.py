"""Rules for a wheel as a ZIP file, and for its RECORD."""

import csv
import hashlib
import re
from base64 import urlsafe_b64encode
from collections import Counter
from collections.abc import Iterator
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipInfo

from wheelkiln.audit.rules.findings import Finding
from wheelkiln.console import printable
from wheelkiln.wheel.archive import Archive, BadArchive

_DATA_DESCRIPTOR, _UTF8_NAME, _IN_ZIP64_FIELD = 1 << 3, 1 << 11, 0xFFFFFFFF
_MAX_RATIO, _RATIO_COUNTS_FROM = 50, 64 << 20
_STRONG_HASHES = re.compile("sha(3_)?(256|384|512)|blake2[bs]")


def zip_findings(archive: Archive) -> Iterator[Finding]:
    for name, count in Counter(entry.filename for entry in archive.entries).items():
        if count > 1:
            yield Finding("zip-duplicate", f"{printable(name)} is in the archive {count} times.")
    for entry in archive.entries:
        for rule, fault in _entry_faults(archive, entry):
            yield Finding(rule, f"{printable(entry.filename)} {fault}")
    if archive.trailing_bytes:
        yield Finding("zip-trailing", "The file does not end where its ZIP directory does.")
    if min((entry.header_offset for entry in archive.entries), default=0) > 0:
        yield Finding("zip-trailing", "There are other bytes before the first member.")
    yield from _ratio_findings(sum(member.file_size for member in archive.members), archive.size)


def _ratio_findings(contents: int, size: int) -> Iterator[Finding]:
    if contents > _RATIO_COUNTS_FROM and contents > _MAX_RATIO * size:
        message = f"It unpacks to {contents // size} times its size, and PyPI takes {_MAX_RATIO}."
        yield Finding("compression-ratio", message)


def _entry_faults(archive: Archive, entry: ZipInfo) -> Iterator[tuple[str, str]]:
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        yield "zip-method", "is neither stored nor deflated."
    if entry.comment:
        yield "zip-comment", "has a comment."
    try:
        flags, method, crc, packed, size, name = archive.local_header(entry)
    except BadArchive:
        yield "zip-headers", "is not where the directory says."
        return
    if (flags | entry.flag_bits) & _DATA_DESCRIPTOR:
        yield "zip-descriptor", "has a data descriptor, as from a ZIP writer that cannot seek."
    elif (
        name.decode("utf-8" if flags & _UTF8_NAME else "cp437", "replace") != entry.orig_filename
        or (method, crc) != (entry.compress_type, entry.CRC)
        or packed not in (entry.compress_size, _IN_ZIP64_FIELD)
        or size not in (entry.file_size, _IN_ZIP64_FIELD)
    ):
        yield "zip-headers", "has a local header that disagrees with the directory."


def record_findings(archive: Archive, record_name: str, record: bytes | None) -> Iterator[Finding]:
    """Reads every member, so it also finds a wrong CRC. PyPI lets both faults through."""
    try:
        rows = [row for row in csv.reader((record or b"").decode().splitlines()) if row]
        listed = {name: (digest, size) for name, digest, size in rows}
    except (ValueError, csv.Error):
        yield Finding("record", "RECORD is not UTF-8 CSV with three columns.")
        record, listed = None, {}
    unlisted = (record_name, f"{record_name}.jws", f"{record_name}.p7s")
    for member in archive.members:
        entry = listed.get(member.filename)
        try:
            fault = _record_fault(archive, member, entry)
        except BadArchive as error:
            if member.compress_type in (ZIP_STORED, ZIP_DEFLATED):
                yield Finding("crc", error.fault)
            continue
        if fault and record is not None and member.filename not in unlisted:
            yield Finding("record", f"{printable(member.filename)} {fault}")
    for name in sorted(listed.keys() - {entry.filename for entry in archive.entries}):
        yield Finding("record", f"RECORD lists {printable(name)}, which the wheel lacks.")


def _record_fault(archive: Archive, member: ZipInfo, entry: tuple[str, str] | None) -> str:
    algorithm, _, stated = (entry[0] if entry else "").partition("=")
    is_strong = _STRONG_HASHES.fullmatch(algorithm)
    digest = hashlib.new(algorithm if is_strong else "sha256")
    for chunk in archive.chunks(member):
        digest.update(chunk)
    if not entry:
        return "is not in RECORD."
    if not is_strong:
        return "has no sha256 or stronger hash in RECORD."
    if urlsafe_b64encode(digest.digest()).decode().rstrip("=") != stated.rstrip("="):
        return "does not have the hash that RECORD states."
    return "" if entry[1] in ("", str(member.file_size)) else "is not as large as RECORD states."
