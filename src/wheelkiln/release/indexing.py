"""Reads what a static index says about each file, and adds the files to it."""

import hashlib
import re
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.files import MAX_INPUT_BYTES, sha256_of
from wheelkiln.gpu.nvidia import capabilities, drivers
from wheelkiln.gpu.vendors import Code
from wheelkiln.index.static import directory as static
from wheelkiln.index.static.catalog import Entry
from wheelkiln.wheel.archive import open_archive
from wheelkiln.wheel.names import WheelName, name_and_version

_FRAMEWORK = re.compile(
    r"(?i)(torch|jax(?:lib)?|tensorflow|tensorrt)(?:-c[pu]\w+)? *([(<>=~!][^;]*)?(;|$)"
)
_FRAMEWORK_IN_LABEL = re.compile(r"(torch|jax|tensorflow)\.?(\d+(?:\.\d+)*)")


def add_to_index(
    paths: Sequence[Path],
    directory: Path,
    base_url: str = "",
    *,
    url: str = "",
    with_metadata: bool = False,
    dry_run: bool = False,
) -> dict[Path, str]:
    """Gives each file's state. `url` is where the index is served, and `base_url` the files."""
    base_url, url, problems, offers = directory_url(base_url), directory_url(url), Problems(), []
    for path in paths:
        with problems.gathering():
            offers.append(_offer(path, base_url, with_metadata or not base_url))
    problems.raise_any()
    return static.extend(directory, offers, url, dry_run=dry_run)


def directory_url(text: str, location: Location | None = None) -> str:
    """With a final slash. It is not repeated in the error, since it may hold a password."""
    if text and not re.fullmatch(r"https?://[^\s/?#@\\{}]+(/[^\s?#\\{}]*)?", text):
        message = "a URL for the static index must be that of a directory, and start with https://."
        hint = "Its pages are public, so leave out any password, query or fragment."
        raise ConfigError(message, hint, "It takes no backslash and no braces.", at=location)
    return text and f"{text.rstrip('/')}/"


def _offer(path: Path, base_url: str, serves_metadata: bool) -> static.Candidate:
    location, is_wheel = Location(str(path)), path.suffix == ".whl"
    if not (parsed := name_and_version(path.name)):
        message = "this is not the name of a wheel or an sdist."
        raise ConfigError(message, "Give the file its name back.", at=location)
    (project, version), raw = parsed, _wheels_metadata(path) if is_wheel else _sdists_metadata(path)
    metadata = HeaderParser().parsestr(raw.decode(errors="replace"))
    name, stated = (metadata.get(key, "").strip() for key in ("Name", "Version"))
    if (canonicalize_name(name), canonicalize_version(stated)) != (
        project,
        canonicalize_version(version),
    ):
        said = f"its metadata says {name} {stated}" if name else "it has no metadata"
        hint = "For a label such as +cu130, build with local_version; renaming is not enough."
        raise ConfigError(f"{said}, so installers would refuse it.", hint, at=location)
    python = " ".join(metadata.get("Requires-Python", "").split())
    entry = Entry(path.name, project, str(version), sha256_of(path), path.stat().st_size, python)
    if is_wheel:
        digest = hashlib.sha256(raw).hexdigest() if serves_metadata else ""
        entry = _described(entry, path, metadata)._replace(metadata_sha256=digest)
    else:
        entry = entry._replace(python=python, platform="source")
    return static.Candidate(path, entry._replace(base_url=base_url), raw)


def _wheels_metadata(path: Path) -> bytes:
    with open_archive(path) as archive:
        found = (
            m for m in archive.members if re.fullmatch(r"[^/]+\.dist-info/METADATA", m.filename)
        )
        return next(map(archive.read, found), b"")


def _sdists_metadata(path: Path) -> bytes:
    try:
        with tarfile.open(path) as archive:
            found = (m for m in archive if re.fullmatch(r"[^/]+/PKG-INFO", m.name) and m.isfile())
            file = next(map(archive.extractfile, found), None)
            return file.read(MAX_INPUT_BYTES) if file else b""
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ConfigError(f"is damaged: {error}.", at=Location(str(path))) from None


def _described(entry: Entry, path: Path, metadata: Message) -> Entry:
    name, breakdown = WheelName.parse(path.name), break_down(path, with_sizes=False)
    codes = sorted({code for library in breakdown.libraries.values() for code in library.codes})
    return entry._replace(
        python=", ".join(dict.fromkeys(_pythons(name, entry.requires_python))),
        platform=name.platforms[-1],
        cuda=_cuda(entry, breakdown),
        framework=", ".join(dict.fromkeys(_frameworks(entry.label, metadata))),
        gpus=", ".join(map(_gpu, codes)),
    )


def _gpu(code: Code) -> str:
    if isinstance(code, capabilities.Code):
        return f"{'PTX ' * code.is_ptx}{capabilities.dotted(code.number)}{code.suffix}"
    return str(code)


def _pythons(name: WheelName, required: str) -> Iterator[str]:
    for tag in name.tags:
        if not (minor := re.fullmatch(r"(?:cp|py)3(\d+)", tag.interpreter)):
            yield required or "any" if tag.interpreter.startswith("py") else tag.interpreter
        elif tag.abi.startswith("cp"):
            yield f"3.{minor[1]}{'t' * ('t' in tag.abi)}"
        else:
            yield f">=3.{minor[1]}"


def _cuda(entry: Entry, breakdown: Breakdown) -> str:
    """A label is exact. The GPU code tells only its toolkit's major version."""
    if named := re.search(r"cu(?:da)?(\d\d)\.?(\d)?(?!\d)", f"{entry.label} {entry.project}"):
        return ".".join(filter(None, named.groups()))
    return str(drivers.cuda_major_under(breakdown.oldest_driver or 0) or "")


def _frameworks(label: str, metadata: Message) -> list[str]:
    always = (text for text in metadata.get_all("Requires-Dist", ()) if "extra" not in text)
    required = (f"{m[1]}{(m[2] or '').strip('() ')}" for m in map(_FRAMEWORK.match, always) if m)
    return [" ".join(found) for found in _FRAMEWORK_IN_LABEL.findall(label)] or list(required)
