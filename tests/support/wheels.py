"""Wheels and sdists made with the standard library alone, to be sound or to have one fault."""

import io
import tarfile
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path

HEAD = "Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n"


def make_wheel(
    directory: Path,
    files: dict[str, bytes | None] | None = None,
    *,
    name: str = "demo-1.0-py3-none-any.whl",
    metadata: str = "",
    method: int = zipfile.ZIP_DEFLATED,
) -> Path:
    """None in `files` leaves a member out."""
    project, version = name.split("-")[:2]
    info = f"{project}-{version}.dist-info"
    metadata = metadata or HEAD.replace("demo", project).replace("1.0", version)
    members = {
        "demo/__init__.py": b"ANSWER = 42\n",
        f"{info}/METADATA": metadata.encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    } | (files or {})
    rows = (
        f'"{n}",sha256={urlsafe_b64encode(sha256(c).digest()).decode().rstrip("=")},{len(c)}\n'
        for n, c in members.items()
        if c is not None
    )
    members.setdefault(f"{info}/RECORD", f"{''.join(rows)}{info}/RECORD,,\n".encode())
    directory.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(directory / name, "w", method) as archive:
        for member, content in members.items():
            if content is not None:
                archive.writestr(zipfile.ZipInfo(member), content, method)
    return directory / name


def make_sdist(
    directory: Path, files: dict[str, str] | None = None, name: str = "demo-1.0"
) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    with tarfile.open(directory / f"{name}.tar.gz", "w:gz") as archive:
        for member, text in ({"PKG-INFO": HEAD, "demo.py": ""} if files is None else files).items():
            entry = tarfile.TarInfo(f"{name}/{member}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return directory / f"{name}.tar.gz"


def patched(content, offset, new):
    return content[:offset] + new + content[offset + len(new) :]
