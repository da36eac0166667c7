"""Writes wheels."""

import csv
import hashlib
import io
from base64 import urlsafe_b64encode
from itertools import product
from pathlib import Path

from wheelkiln import __version__
from wheelkiln.errors import ConfigError, suggestion
from wheelkiln.files import remove_abandoned, replacing
from wheelkiln.source.metadata import Distribution
from wheelkiln.wheel.deflate import LEVELS
from wheelkiln.wheel.members import Members, check_names, opened, refuse_generated
from wheelkiln.wheel.reuse import Store
from wheelkiln.wheel.zipwriter import ZipWriter, writing_zip

_Row = tuple[str, str, str]


def write_wheel(
    folder: Path,
    distribution: Distribution,
    root: Path,
    tag: str,
    members: Members,
    *,
    epoch: int,
    compression: str = "default",
    reuse: Path | None = None,
) -> Path:
    info = _info_folder(distribution)
    refuse_generated(members, f"{info}/")
    path = folder / f"{distribution.stem}-{tag}.whl"
    complete = {**members, **_dist_info(distribution, root, tag)}
    pack(path, info, complete, epoch=epoch, compression=compression, reuse=reuse)
    return path


def pack(
    path: Path,
    info: str,
    members: Members,
    *,
    epoch: int,
    compression: str,
    reuse: Path | None = None,
) -> None:
    """Adds RECORD to the .dist-info folder `info`. `reuse` is a folder for deflated members."""
    if compression not in LEVELS:
        hint = suggestion(compression, LEVELS)
        raise ConfigError(f"compression: {compression!r} is not a level.", None, hint)
    check_names(members)
    remove_abandoned(path.parent)
    # The metadata goes last, where an installer finds it with one range request.
    names = sorted(members, key=lambda name: (name.startswith(f"{info}/"), name))
    store = Store(reuse, LEVELS[compression]) if reuse else None
    with replacing(path) as file, writing_zip(file, epoch=epoch, level=LEVELS[compression]) as zip_:
        rows = [_add(zip_, name, members[name], store) for name in names]
        _add(zip_, f"{info}/RECORD", _record([*rows, (f"{info}/RECORD", "", "")]))
    if store:
        store.keep(path, zip_.headers, {name.encode(): digest for name, digest, _ in rows})


def write_dist_info(folder: Path, distribution: Distribution, root: Path, tag: str) -> str:
    """The wheel's .dist-info folder without its RECORD. Returns the folder's name."""
    for name, source in _dist_info(distribution, root, tag).items():
        with opened(source) as content, replacing(folder / name) as file:
            file.write(content.stream.read())
    return _info_folder(distribution)


def _info_folder(distribution: Distribution) -> str:
    return f"{distribution.stem}.dist-info"


def _dist_info(distribution: Distribution, root: Path, tag: str) -> dict[str, Path | bytes]:
    files: dict[str, Path | bytes] = {
        "METADATA": distribution.metadata.encode(),
        "WHEEL": _wheel_file(tag).encode(),
        **{f"licenses/{name}": root / name for name in distribution.license_files},
    }
    if distribution.entry_points:
        files["entry_points.txt"] = distribution.entry_points.encode()
    return {f"{_info_folder(distribution)}/{name}": files[name] for name in sorted(files)}


def _wheel_file(tag: str) -> str:
    expanded = product(*(part.split(".") for part in tag.split("-")))
    return (
        "Wheel-Version: 1.0\n"
        f"Generator: wheelkiln {__version__}\n"
        f"Root-Is-Purelib: {'true' if tag.endswith('-any') else 'false'}\n"
    ) + "".join(f"Tag: {'-'.join(parts)}\n" for parts in expanded)


def _add(archive: ZipWriter, name: str, source: Path | bytes, store: Store | None = None) -> _Row:
    if store and isinstance(source, Path) and (kept := store.add_to(archive, name, source)):
        return name, kept[0], str(kept[1])
    digest = hashlib.sha256()
    with opened(source) as content:
        archive.add(name, content, digest.update)
    encoded = urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
    return name, f"sha256={encoded}", str(content.size)


def _record(rows: list[_Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
