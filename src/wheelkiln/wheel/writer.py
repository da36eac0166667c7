"""Writes wheels."""

import csv
import hashlib
import io
from base64 import urlsafe_b64encode
from pathlib import Path

from wheelkiln import __version__
from wheelkiln.files import remove_abandoned, replacing
from wheelkiln.wheel.deflate import LEVELS
from wheelkiln.wheel.members import Members, Packed, Source, check_names, opened
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.reuse import Store
from wheelkiln.wheel.zipwriter import Header, ZipWriter, writing_zip

_Row = tuple[str, str, str]


def write_wheel(
    wheel: Wheel,
    directory: Path,
    *,
    epoch: int,
    compression: str = "default",
    reuse: Path | None = None,
    copies: bool = False,
) -> Path:
    """`reuse` keeps deflated members. With `copies`, packed members stay as they are."""
    path, level = directory / str(wheel.name), LEVELS[compression]
    members, record = {**_wheel_file(wheel), **wheel.members}, f"{wheel.info}/RECORD"
    check_names(members)
    remove_abandoned(directory)
    # The metadata goes last, where an installer finds it with one range request.
    names = sorted(members, key=lambda name: (name.startswith(f"{wheel.info}/"), name))
    store = Store(reuse, level) if reuse else None
    with replacing(path) as file, writing_zip(file, epoch=epoch, level=level) as archive:
        rows = [_add(archive, n, members[n], store, copies) for n in names]
        _add(archive, record, _record([*rows, (record, "", "")]))
    if store:
        store.keep(path, archive.headers, {name.encode(): digest for name, digest, _ in rows})
    return path


def write_dist_info(wheel: Wheel, directory: Path) -> str:
    """The wheel's .dist-info directory without its RECORD. Returns the directory's name."""
    for name, source in {**_wheel_file(wheel), **wheel.dist_info}.items():
        with opened(source) as content, replacing(directory / name) as file:
            file.write(content.stream.read())
    return wheel.info


def _wheel_file(wheel: Wheel) -> Members:
    text = (
        "Wheel-Version: 1.0\n"
        f"Generator: wheelkiln {__version__}\n"
        f"Root-Is-Purelib: {'true' if wheel.name.platforms == ['any'] else 'false'}\n"
    ) + "".join(f"Tag: {tag}\n" for tag in wheel.name.tags)
    return {f"{wheel.info}/WHEEL": text.encode()}


def _add(
    archive: ZipWriter, name: str, source: Source, store: Store | None = None, copies: bool = False
) -> _Row:
    if store and isinstance(source, Path) and (kept := store.add_to(archive, name, source)):
        return name, kept[0], str(kept[1])
    if copies and isinstance(source, Packed):
        return _row(name, _copy(archive, name, source), source.entry.file_size)
    digest = hashlib.sha256()
    with opened(source) as content:
        archive.add(name, content, digest.update)
    return _row(name, digest.digest(), content.size)


def _copy(archive: ZipWriter, name: str, source: Packed) -> bytes:
    origin, entry, known = source
    digest = hashlib.sha256()
    for chunk in () if known else origin.chunks(entry):
        digest.update(chunk)
    packing = (entry.file_size, entry.CRC, entry.compress_type, entry.compress_size)
    archive.add_packed(
        Header(name.encode(), source.mode, *packing), origin.compressed_chunks(entry)
    )
    return known or digest.digest()


def _row(name: str, sha256: bytes, size: int) -> _Row:
    return name, f"sha256={urlsafe_b64encode(sha256).rstrip(b'=').decode()}", str(size)


def _record(rows: list[_Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
