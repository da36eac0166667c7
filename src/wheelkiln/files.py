"""Files: read within a limit, and written so that half of one never looks complete."""

import errno
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from wheelkiln import console
from wheelkiln.errors import ConfigError, Location, Problem

MAX_INPUT_BYTES = 4 << 20
# These two files lie in each directory of build state. See `locked_build_directory`.
OWNER_MARKER = ".wheelkiln"
LOCK = ".lock"

LFS_ADVICE = "Fetch it, in the repository that holds it: git lfs install && git lfs pull"
_LFS_FIRST_LINE = b"version https://git-lfs.github.com/spec/v1\n"
_LFS_POINTER_SIZES = range(120, 1024)  # Its specification allows no larger pointer.

_NOT_ALLOWED = (errno.EROFS, errno.EACCES, errno.EPERM)
_BUILD_ELSEWHERE = (
    "Build in a directory that you can write to: --set build_dir=DIR, or set WHEELKILN_BUILD_DIR."
    " From a read-only project, a wheel also needs -o DIR."
)

_COPY_BLOCK_BYTES = 1 << 20
# A partial file is named with twelve random hex digits.
_PARTIAL_FILE_GLOB = "." + "[0-9a-f]" * 12 + ".partial"
_RANDOM_NAME_GLOB = "[a-z0-9_]" * 8  # what the module tempfile adds to a prefix

# Windows neither renames nor removes an open file.
_MUST_CLOSE_TO_RENAME = os.name == "nt"
_SECONDS_TO_RENAME = 60


@contextmanager
def writing_to(path: str | Path, *, if_read_only: str = "") -> Iterator[None]:
    """Name `path` in any error of the system that leaves the block without naming a file.

    A write that fails, as on a full disk, names none by itself, so every write belongs in such a
    block. `if_read_only` is the way out that is added to the error if writing is not allowed.
    """
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        if if_read_only and error.errno in _NOT_ALLOWED:
            error.add_note(if_read_only)
        raise


@contextmanager
def open_for_writing(path: str | Path, mode: str, **options: Any) -> Iterator[Any]:
    """Open a file as `open` does, and name it if writing or closing it fails."""
    with writing_to(path), open(path, mode, **options) as file:
        yield file


@contextmanager
def replacing(path: Path, *, may_replace: bool = True) -> Iterator[BinaryIO]:
    """Write a file atomically: yield a hidden one, and rename it to `path` if the block succeeds.

    Missing parent directories are made. After an error, `path` is as it was before.
    Without `may_replace`, raise ConfigError if a file with other bytes is at `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with writing_to(path), partial.open("x+b") as stream:
            _lock(stream, blocking=True)  # It tells `remove_abandoned` that the writer lives.
            yield stream
            stream.flush()
            if not may_replace and not _is_same_or_missing(path, partial):
                raise not_ours_error(path)
            if _MUST_CLOSE_TO_RENAME:
                stream.close()
            partial.replace(path)
    except OSError as error:
        if error.filename == str(partial):  # That name would mean nothing to the user.
            error.filename = str(path)
        raise
    finally:
        if os.path.lexists(partial):  # On a read-only disk, even removing nothing fails.
            partial.unlink()


def make_output_directory(directory: Path) -> None:
    """Make the directory for a wheel or an sdist, and say what to do if it cannot be written."""
    with writing_to(directory, if_read_only="Name another place for the output: -o DIR"):
        directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def _is_same_or_missing(path: Path, other: Path) -> bool:
    """Return whether there is nothing at `path`, or a file with the bytes of `other`."""
    return is_vacant(path) or (path.is_file() and sha256_of(path) == sha256_of(other))


def is_vacant(path: Path) -> bool:
    """Return whether writing to `path` loses nothing: at most an empty file is there."""
    return not os.path.lexists(path) or (path.is_file() and path.stat().st_size == 0)


def not_ours_error(*paths: Path) -> ConfigError:
    """Return the error for files that stand where wheelkiln was to write, and that it keeps."""
    hints = ("Move or delete it, or name another place for the output.",)
    message = "is not what this command wrote earlier, and would be overwritten."
    return ConfigError.of([Problem(f"{path} {message}", hints=hints) for path in paths])


def starts_with(path: Path, *starts: bytes) -> bool:
    """Return whether `path` is a regular file that starts in one of these ways."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(max(map(len, starts))).startswith(starts)


def remove_abandoned(directory: Path) -> None:
    """Remove the partial files that `replacing` left in a directory when its process was killed."""
    for partial in directory.glob(_PARTIAL_FILE_GLOB):
        with suppress(OSError):
            _remove_if_abandoned(partial)


def _remove_if_abandoned(partial: Path) -> None:
    """Remove a partial file, unless a process may still be writing it."""
    if _MUST_CLOSE_TO_RENAME:
        # Removing an open file fails there, but its writer may be between closing and renaming it.
        age = time.time() - partial.stat().st_mtime
        if age > _SECONDS_TO_RENAME:
            partial.unlink()
        return
    with partial.open("rb") as stream:
        # A writer locks its file before the first byte, so an empty one may just have been made.
        has_content = bool(stream.read(1))
        if has_content and _lock(stream, blocking=False):
            partial.unlink()


@contextmanager
def scratch_directory(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a new directory below `parent`, inside one whose name starts with `prefix`.

    It is removed after the block. Those that killed processes left are removed before it.
    """
    import tempfile

    for other in parent.glob(prefix + _RANDOM_NAME_GLOB):
        with suppress(OSError):
            _remove_scratch_if_abandoned(other)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as outer,
        Path(outer, LOCK).open("ab") as lock_file,
    ):
        _lock(lock_file, blocking=True)
        yield Path(tempfile.mkdtemp(dir=outer))


def _remove_scratch_if_abandoned(outer: Path) -> None:
    """Remove what `scratch_directory` made, unless its process lives or it is somebody else's."""
    import shutil

    # The inner directory is made under the lock, so an empty one may not be locked yet.
    inside = [path for path in outer.iterdir() if path.name != LOCK]
    if outer.is_symlink() or not inside:
        return
    if not all(path.is_dir() and path.match(f"tmp{_RANDOM_NAME_GLOB}") for path in inside):
        return
    with (outer / LOCK).open("ab") as lock_file:
        is_abandoned = _lock(lock_file, blocking=False)
    if is_abandoned:
        shutil.rmtree(outer)


def files_below(directory: Path) -> list[Path]:
    """Return the files at any depth below a directory, sorted. Hidden directories are left out.

    They hold the state of tools, such as .venv, or what a run that was killed had half made.
    """
    files = []
    for parent, subdirectories, names in os.walk(directory):
        # os.walk enters only the subdirectories that are left in this list.
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        files += [Path(parent, name) for name in names]
    return sorted(file for file in files if file.is_file())


def read_input(path: Path, shown_as: str) -> bytes:
    """Return the bytes of a file that people write, such as a config.

    Raise ConfigError, which calls the file `shown_as`, if it is unreadable or too large.
    """
    location = Location(shown_as)
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}.", at=location) from None
    if len(content) > MAX_INPUT_BYTES:
        raise ConfigError(f"is over the limit of {MAX_INPUT_BYTES:,} bytes.", at=location)
    return content


def write_if_changed(path: Path, text: str) -> None:
    """Write a text file atomically, unless it has this content already.

    An unchanged file keeps its timestamp, so nothing that depends on it is redone.
    """
    content = text.encode(errors="surrogateescape")
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return
    with replacing(path) as stream:
        stream.write(content)


def copy(source: Path, target: Path, *, may_replace: bool = True) -> None:
    """Copy a file's bytes. The target appears only once it is complete, as with `replacing`."""
    with source.open("rb") as original, replacing(target, may_replace=may_replace) as duplicate:
        while block := original.read(_COPY_BLOCK_BYTES):
            duplicate.write(block)


def is_lfs_pointer(path: str | Path) -> bool:
    """Return whether a file is the stub that Git LFS leaves for content that was not fetched."""
    if os.path.getsize(path) not in _LFS_POINTER_SIZES:
        return False
    with open(path, "rb", buffering=0) as stream:
        return stream.read(len(_LFS_FIRST_LINE)) == _LFS_FIRST_LINE


def sha256_of(path: str | Path) -> str:
    """Return the SHA-256 of a file's bytes, in hex."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Make a directory if it is missing, and lock it against other processes for the block.

    If another process has the lock, say so and wait. A lock always ends with its process.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / LOCK).open("ab") as file:
        if not _lock(file, blocking=False):
            console.note(f"Waiting for another wheelkiln that is using {directory}")
            _lock(file, blocking=True)
        yield


@contextmanager
def locked_build_directory(directory: Path) -> Iterator[None]:
    """Lock a directory of build state for the block, and mark what `clean` may remove from it.

    An empty marker file allows `clean` to remove the whole directory. In one that is shared with
    the user's own files, the marker lists the names that wheelkiln made there.
    """
    with ExitStack() as stack:
        with writing_to(directory, if_read_only=_BUILD_ELSEWHERE):
            stack.enter_context(locked(directory))
        names_before = set(os.listdir(directory))
        made = made_in(directory)
        is_shared = bool(made) or _may_hold_users_files(directory, names_before)
        if is_shared:
            _write_marker(directory, made | {LOCK})
        else:
            _write_marker(directory, set())
        keeps_gitignore = is_shared and ".gitignore" in names_before
        if not keeps_gitignore:
            write_if_changed(directory / ".gitignore", "*\n")
        try:
            yield
        finally:
            if is_shared:
                new_names = set(os.listdir(directory)) - names_before
                _write_marker(directory, made_in(directory) | new_names)


def _may_hold_users_files(directory: Path, names: set[str]) -> bool:
    """Return whether a directory is a link, or had files before wheelkiln first marked it.

    `names` are those of its entries, after it was locked.
    """
    if directory.is_symlink():
        return True
    is_marked = (directory / OWNER_MARKER).exists()
    was_empty = names == {LOCK}
    return not is_marked and not was_empty


def _write_marker(directory: Path, names: set[str]) -> None:
    """Write the marker that lists the names which wheelkiln made in a directory."""
    write_if_changed(directory / OWNER_MARKER, "\0".join(sorted(names)))


def made_in(directory: Path) -> set[str]:
    """Return the names that wheelkiln made in a directory which it shares with the user.

    The set is empty if the directory has no marker, or is wheelkiln's alone.
    """
    try:
        marker = (directory / OWNER_MARKER).read_bytes()
    except FileNotFoundError:
        return set()
    return {name for name in os.fsdecode(marker).split("\0") if name}


def _lock(file: BinaryIO, *, blocking: bool) -> bool:
    """Lock an open file until it is closed, and return whether that worked.

    With `blocking`, wait for another holder to let go.
    """
    if sys.platform == "win32":
        from filelock import lock_descriptor

        return lock_descriptor(file.fileno(), blocking=blocking)
    import fcntl  # Importing filelock would take a twentieth of a build with nothing to do.

    try:
        fcntl.flock(file, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
