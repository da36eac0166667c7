"""A private key for tests. It is made anew, so that none lies in the repository."""

from base64 import encodebytes
from random import Random


def private_key(kind: str = "PRIVATE KEY") -> str:
    """Return text in the form of a key, whose content is random bytes."""
    body = encodebytes(Random(0).randbytes(600)).decode()
    return f"-----BEGIN {kind}-----\n{body}-----END {kind}-----\n"
