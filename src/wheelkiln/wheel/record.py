"""Writes and reads back RECORD, the list of a wheel's members with their hashes and sizes."""

import csv
import io
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from typing import NamedTuple

_HASH_PREFIX = "sha256="


class RecordRow(NamedTuple):
    """What RECORD says of one member."""

    name: str
    hash: str  # as `encode_hash` spells it
    size: int


def encode_hash(sha256: bytes) -> str:
    """Return a digest as RECORD spells it: "sha256=", and URL-safe base64 without padding."""
    return _HASH_PREFIX + urlsafe_b64encode(sha256).rstrip(b"=").decode()


def format_record(rows: Iterable[RecordRow], record_name: str) -> bytes:
    """Return the content of a RECORD with these rows. It lists itself last, without a hash."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(rows)
    writer.writerow((record_name, "", ""))
    return text.getvalue().encode()


def read_own_digests(record: bytes) -> dict[str, bytes]:
    """Return each member's SHA-256 by its name, from a RECORD that `format_record` wrote."""
    # Not `splitlines`: it also splits at characters that a member's name may have.
    lines = record.decode().removesuffix("\n").split("\n")
    digests = {}
    for name, encoded, _size in csv.reader(lines):
        if encoded:
            digests[name] = urlsafe_b64decode(encoded.removeprefix(_HASH_PREFIX) + "=")
    return digests


def unhashed_members(dist_info: str) -> set[str]:
    """Return the names that RECORD has no hash for: its own, and those of its signatures."""
    return {f"{dist_info}/RECORD", f"{dist_info}/RECORD.jws", f"{dist_info}/RECORD.p7s"}
