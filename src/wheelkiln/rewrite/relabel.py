"""Gives a wheel that another backend built a variant's name, version and requirements."""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelkiln.source.metadata import Identity
from wheelkiln.wheel.metadata import following_rename
from wheelkiln.wheel.writer import pack


def repack(
    wheel: Path,
    work: Path,
    folder: Path,
    identity: Identity,
    *,
    epoch: int,
    compression: str,
    mend: Callable[[Path], None] | None = None,
) -> Path:
    """`mend` may change each file before it is packed again."""
    files = _unpacked(wheel, work)
    for file in files.values():
        if mend:
            mend(file)
    members: dict[str, Path | bytes] = dict(files)
    info = next(name for name in members if re.fullmatch(r"[^/]*\.dist-info/METADATA", name))
    old_stem = info.removesuffix(".dist-info/METADATA")
    members[info], stem = _relabelled((work / info).read_text(encoding="utf-8"), identity)
    del members[f"{old_stem}.dist-info/RECORD"]
    own_folders = re.compile(rf"^{re.escape(old_stem)}(?=\.(dist-info|data)/)")
    renamed = {own_folders.sub(stem, name): source for name, source in members.items()}
    path = folder / f"{stem}-{wheel.name.split('-', 2)[2]}"
    pack(path, f"{stem}.dist-info", renamed, epoch=epoch, compression=compression)
    return path


def _unpacked(wheel: Path, work: Path) -> dict[str, Path]:
    files = {}
    with zipfile.ZipFile(wheel) as archive:
        for entry in (entry for entry in archive.infolist() if not entry.is_dir()):
            files[entry.filename] = Path(archive.extract(entry, work))
            files[entry.filename].chmod(0o755 if entry.external_attr >> 16 & 0o100 else 0o644)
    return files


def _relabelled(metadata: str, identity: Identity) -> tuple[bytes, str]:
    head, _, description = metadata.partition("\n\n")
    lines = head.splitlines()
    name, version = (
        next(x.partition(":")[2].strip() for x in lines if x.startswith(key))
        for key in ("Name:", "Version:")
    )
    new_name, new_version = name + identity.name_suffix, Version(version)
    if local := identity.local_version.lstrip("+"):
        new_version = Version(f"{version}{'.' if new_version.local else '+'}{local}")
    replaced = {"Name": new_name, "Version": new_version}

    def rewritten(line: str) -> str:
        key, _, value = line.partition(": ")
        if key == "Requires-Dist":
            return f"{key}: {following_rename(Requirement(value), name, new_name)}"
        return f"{key}: {replaced[key]}" if key in replaced else line

    added = (f"Requires-Dist: {text}" for text in identity.dependencies)
    text = "\n".join((*map(rewritten, lines), *added, "", description))
    return text.encode(), f"{canonicalize_name(new_name).replace('-', '_')}-{new_version}"
