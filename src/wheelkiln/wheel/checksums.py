"""The checksum files by which a library verifies its own bytes, as FIPS modules do.

Such a library refuses to start once it has been stripped or patched.
"""

import posixpath
from collections.abc import Container

SUFFIXES = (".hmac", ".chk")


def names_for(library: str) -> list[str]:
    """Return the paths that a checksum file beside a library can have, always in one order.

    OpenSSL and GnuTLS have .libx.so.1.hmac, and NSS has libx.chk for libx.so.
    """
    directory, name = posixpath.split(library)
    stem, _ = posixpath.splitext(name)
    paths = []
    for base in (name, f".{name}", stem):
        paths += [posixpath.join(directory, base + suffix) for suffix in SUFFIXES]
    return paths


def find_beside(library: str, paths: Container[str]) -> str | None:
    """Return the checksum file of a library among `paths`, or None if it has none."""
    return next((path for path in names_for(library) if path in paths), None)


def describe_left_alone(library: str, checksum_file: str) -> str:
    """Return the sentence that tells the user why a library was not changed."""
    name = posixpath.basename(checksum_file)
    return f"{library} is left alone: it would no longer match its checksum in {name}."
