"""The user's cache folder, and answers that hold until a file changes."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wheelkiln import __version__
from wheelkiln.files import write_if_changed

Files = Iterable[str | Path]


def cache_folder() -> Path:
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


def cached(key: object, compute: Callable[[], tuple[Any, Files | None]]) -> Any:
    """`compute` gives a JSON value and the files that it follows from, or None if unknown."""
    path = cache_folder() / "answers" / digest((__version__, key))
    with suppress(OSError, ValueError):
        checksum, _, body = path.read_text(encoding="ascii").partition("\n")
        if checksum == digest(body):
            value, stamps = json.loads(body)
            if all(stamp(file) == seen for file, seen in stamps.items()):
                return value
    value, files = compute()
    if files is None:
        return value
    body = json.dumps([value, {str(file): stamp(file) for file in files}])
    with suppress(OSError):  # A read-only home folder costs time, and nothing else.
        write_if_changed(path, f"{digest(body)}\n{body}")
    return json.loads(body)[0]
