"""Tells the archives that wheelkiln wrote from other files of their names.

It goes by what they hold, so it also knows those that earlier releases wrote.
"""

import json
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from wheelkiln.files import is_vacant, sha256_of, starts_with

_GENERATOR_LINE = b"\nGenerator: wheelkiln "
_GZIP_WITHOUT_NAME_OR_TIME = b"\x1f\x8b\x08\0\0\0\0\0"


def record_path(wheel: Path) -> Path:
    """Return the path of a wheel's record. It is hidden, so that `twine upload DIR/*` skips it."""
    return wheel.with_name(f".{wheel.name}.json")


def may_replace(path: Path) -> bool:
    """Return whether `path` is vacant, or a wheel, sdist or debug archive that wheelkiln wrote."""
    if is_vacant(path):
        return True
    if not path.is_file():
        return False
    try:
        if path.name.endswith(".whl"):
            return _names_wheelkiln(path) or is_recorded(path, record_path(path))
        if path.name.endswith(".debug.zip"):
            with ZipFile(path) as archive:
                return all(name.startswith(".build-id/") for name in archive.namelist())
        return _is_own_sdist(path)
    except (BadZipFile, EOFError, NotImplementedError, zlib.error):
        # No readable archive is lost. Beside a build record, it is what damage left of that wheel.
        return record_path(path).exists()


def is_recorded(file: Path, record: Path) -> bool:
    """Return whether the JSON file `record` has the digest of a file under the key sha256."""
    try:
        return bool(json.loads(record.read_bytes())["sha256"] == sha256_of(file))
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return False


def _names_wheelkiln(wheel: Path) -> bool:
    """Return whether a wheel states that wheelkiln's own backend made it."""
    with ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith(".dist-info/WHEEL")]
        return any(_GENERATOR_LINE in archive.read(name) for name in names)


def _is_own_sdist(path: Path) -> bool:
    """Return whether an sdist is packed as wheelkiln packs that of any backend.

    Its members are regular files, sorted by name, with one time and no owner.
    """
    import tarfile

    if not starts_with(path, _GZIP_WITHOUT_NAME_OR_TIME):
        return False
    try:
        with tarfile.open(path) as archive:
            members = archive.getmembers()
    except tarfile.TarError:
        return False
    names = [member.name for member in members]
    times = {member.mtime for member in members}
    are_plain = all(member.isfile() and not member.uid and not member.uname for member in members)
    return are_plain and len(times) == 1 and names == sorted(names)
