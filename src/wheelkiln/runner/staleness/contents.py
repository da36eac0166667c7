"""What a path holds, as a digest."""

import os
import stat

from wheelkiln.cache import cached, digest
from wheelkiln.files import sha256_of

ABSENT = ""
_WORTH_SHARING = 1 << 20


def located(root: str, path: str) -> str:
    return path if path.startswith("/") else f"{root}/{path}"


def content_of(root: str, path: str) -> str:
    """A directory's content is the names in it."""
    full = located(root, path)
    try:
        status = os.stat(full)
        if stat.S_ISDIR(status.st_mode):
            return digest(sorted(os.listdir(full)))
        if not stat.S_ISREG(status.st_mode):
            return ABSENT
        if path == full and status.st_size > _WORTH_SHARING:  # A compiler serves many builds.
            return str(cached(("content", full), lambda: (sha256_of(full)[:32], [full])))
        return sha256_of(full)[:32]
    except OSError:
        return ABSENT
