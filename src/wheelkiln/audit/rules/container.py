"""Checks a wheel as a ZIP file, and against its RECORD."""

import csv
import re
from base64 import urlsafe_b64encode
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipInfo

from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.console import printable
from wheelkiln.wheel.archive import Archive, BadArchive, LocalHeader
from wheelkiln.wheel.record import unhashed_members

ZIP_DUPLICATE = Rule("zip-duplicate")
ZIP_TRAILING = Rule("zip-trailing")
ZIP_COMMENT = Rule("zip-comment")
ZIP_HEADERS = Rule("zip-headers")
ZIP_DESCRIPTOR = Rule("zip-descriptor")
ZIP_METHOD = Rule("zip-method", means_damage=True)
CRC = Rule("crc", means_damage=True)
RECORD = Rule("record")
COMPRESSION_RATIO = Rule("compression-ratio", only_for_pypi=True)

_ALLOWED_METHODS = (ZIP_STORED, ZIP_DEFLATED)
_DATA_DESCRIPTOR_FLAG = 1 << 3
_UTF8_NAME_FLAG = 1 << 11
# A header has this in place of a size that is in its ZIP64 field.
_SIZE_IN_ZIP64_FIELD = 0xFFFFFFFF
# PyPI limits the compression ratio, but only for a wheel that unpacks to more than 64 MiB.
_HIGHEST_RATIO = 50
_RATIO_COUNTS_FROM = 64 << 20
_STRONG_HASHES = re.compile("sha(3_)?(256|384|512)|blake2[bs]")


def zip_findings(archive: Archive) -> Iterator[Finding]:
    """Report what PyPI refuses in the structure of a ZIP file. No member is inflated."""
    name_counts = Counter(entry.filename for entry in archive.entries)
    for name, count in name_counts.items():
        if count > 1:
            yield Finding(ZIP_DUPLICATE, f"{printable(name)} is in the archive {count} times.")
    for entry in archive.entries:
        yield from _check_entry(archive, entry)

    if archive.trailing_bytes:
        yield Finding(ZIP_TRAILING, "The file does not end where its ZIP directory does.")
    first_offset = min((entry.header_offset for entry in archive.entries), default=0)
    if first_offset > 0:
        yield Finding(ZIP_TRAILING, "There are other bytes before the first member.")

    unpacked_size = sum(member.file_size for member in archive.members)
    if unpacked_size > _RATIO_COUNTS_FROM and unpacked_size > _HIGHEST_RATIO * archive.size:
        ratio = unpacked_size // archive.size
        message = f"It unpacks to {ratio} times its size, and PyPI takes {_HIGHEST_RATIO}."
        yield Finding(COMPRESSION_RATIO, message)


def _check_entry(archive: Archive, entry: ZipInfo) -> Iterator[Finding]:
    """Report what is wrong with one entry of the ZIP directory, or with its local header."""
    if entry.compress_type not in _ALLOWED_METHODS:
        yield _report(ZIP_METHOD, entry, "is neither stored nor deflated.")
    if entry.comment:
        yield _report(ZIP_COMMENT, entry, "has a comment.")

    try:
        header = archive.local_header(entry)
    except BadArchive:
        yield _report(ZIP_HEADERS, entry, "is not where the directory says.")
        return
    if (header.flags | entry.flag_bits) & _DATA_DESCRIPTOR_FLAG:
        fault = "has a data descriptor, as from a ZIP writer that cannot seek."
        yield _report(ZIP_DESCRIPTOR, entry, fault)
    elif not _header_matches_entry(header, entry):
        yield _report(ZIP_HEADERS, entry, "has a local header that disagrees with the directory.")


def _report(rule: Rule, entry: ZipInfo, fault: str) -> Finding:
    """Return an error whose message is the entry's name, followed by `fault`."""
    return Finding(rule, f"{printable(entry.filename)} {fault}")


def _header_matches_entry(header: LocalHeader, entry: ZipInfo) -> bool:
    """Return whether a local header has the name, method, CRC and sizes of its directory entry."""
    encoding = "utf-8" if header.flags & _UTF8_NAME_FLAG else "cp437"
    return (
        header.name.decode(encoding, "replace") == entry.orig_filename
        and header.method == entry.compress_type
        and header.crc == entry.CRC
        and header.compressed_size in (entry.compress_size, _SIZE_IN_ZIP64_FIELD)
        and header.size in (entry.file_size, _SIZE_IN_ZIP64_FIELD)
    )


class _RecordRow(NamedTuple):
    """What RECORD states about one member. Any field may be empty."""

    algorithm: str
    digest: str  # in URL-safe base64
    size: str


def record_findings(archive: Archive, dist_info: str, record: bytes | None) -> Iterator[Finding]:
    """Report members that are damaged or disagree with RECORD. PyPI lets both faults through.

    `record` is the content of RECORD in `dist_info`. Without it, only CRCs are checked.
    """
    rows = None
    if record is not None:
        try:
            rows = _parse_record(record)
        except (ValueError, csv.Error):
            yield Finding(RECORD, "RECORD is not UTF-8 CSV with three columns.")

    exempt = unhashed_members(dist_info)
    for member in archive.members:
        row = rows.get(member.filename) if rows else None
        try:
            fault = _compare_with_record(archive, member, row)
        except BadArchive as error:
            if member.compress_type in _ALLOWED_METHODS:  # The rule zip-method reports the others.
                yield Finding(CRC, error.fault)
            continue
        if fault and rows is not None and member.filename not in exempt:
            yield _report(RECORD, member, fault)

    if rows:
        present = {entry.filename for entry in archive.entries}
        for name in sorted(rows.keys() - present):
            yield Finding(RECORD, f"RECORD lists {printable(name)}, which the wheel lacks.")


def _parse_record(record: bytes) -> dict[str, _RecordRow]:
    """Return RECORD's rows by member name. Raise ValueError or csv.Error if it is malformed."""
    rows = {}
    for columns in csv.reader(record.decode().splitlines()):
        if columns:
            name, stated_hash, size = columns
            algorithm, _, digest = stated_hash.partition("=")
            rows[name] = _RecordRow(algorithm, digest, size)
    return rows


def _compare_with_record(archive: Archive, member: ZipInfo, row: _RecordRow | None) -> str | None:
    """Return how a member disagrees with its row in RECORD, or None if it agrees.

    The member is read to its end even without a row, so that a wrong CRC raises BadArchive.
    """
    algorithm = "sha256"
    if row and _STRONG_HASHES.fullmatch(row.algorithm):
        algorithm = row.algorithm
    digest = urlsafe_b64encode(archive.digest(member, algorithm)).decode()

    if not row:
        return "is not in RECORD."
    if row.algorithm != algorithm:
        return "has no sha256 or stronger hash in RECORD."
    if digest.rstrip("=") != row.digest.rstrip("="):
        return "does not have the hash that RECORD states."
    if row.size and row.size != str(member.file_size):
        return "is not as large as RECORD states."
    return None
