"""The user's cache directory, and answers that hold until a file changes."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wheelkiln import __version__
from wheelkiln.files import replacing

Files = Iterable[str | Path]

_TICK, _COARSE_TICK = 20_000_000, 2_000_000_000


def cache_directory() -> Path:
    if named := os.environ.get("WHEELKILN_CACHE_DIR"):
        return Path(named).absolute()
    from platformdirs import user_cache_path

    return user_cache_path("wheelkiln")


def stamp(path: str | Path) -> list[int]:
    """Differs after any write or replacement: unlike mtime, ctime cannot be set back."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="surrogateescape")).hexdigest()[:32]


def is_settled(seen: list[int]) -> bool:
    """A second write within one tick of the file system's clock would not show in a stamp."""
    return not seen or time.time_ns() - seen[2] > (_TICK if seen[2] % 10**9 else _COARSE_TICK)


def load_checked(path: Path) -> Any:
    """What `store_checked` wrote, or None if it is missing or damaged."""
    with suppress(OSError):
        checksum, _, body = path.read_bytes().partition(b"\n")
        if checksum == hashlib.sha256(body).hexdigest().encode():
            return json.loads(body)
    return None


def store_checked(path: Path, value: object) -> None:
    body = json.dumps(value).encode()
    with replacing(path) as stream:
        stream.writelines((hashlib.sha256(body).hexdigest().encode(), b"\n", body))


def cached(key: object, compute: Callable[[], tuple[Any, Files | None]]) -> Any:
    """`compute` gives a JSON value and the files that it follows from, or None if unknown."""
    path = cache_directory() / "answers" / digest((__version__, key))
    if (stored := load_checked(path)) and all(stamp(f) == seen for f, seen in stored[1].items()):
        return stored[0]
    value, files = compute()
    if files is None:
        return value
    with suppress(OSError):  # A read-only home directory costs time, and nothing else.
        store_checked(path, [value, {str(file): stamp(file) for file in files}])
    return json.loads(json.dumps(value))
