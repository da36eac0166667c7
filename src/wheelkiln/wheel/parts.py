"""The parts of a split wheel: their names, the list that the wheel has of them, and finding them.

A part is a wheel of its own, which the split wheel requires. Commands look for it in the same
directory, and know it by a digest of its members.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.tags import Tag

from wheelkiln.errors import ConfigError
from wheelkiln.wheel.archive import BadArchive
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.wheelfile import WheelFile, open_wheel

# These two lie in .dist-info: the first in that of a split wheel, and the second in a part's.
LIST_NAME = "wheelkiln-parts.json"
MARK_NAME = "wheelkiln-part-of.txt"
_FORMAT = 1
_PART_FILE = re.compile(r"\w+_part\d+-.*\.whl")


class PartList(NamedTuple):
    """What a split wheel says of its parts. For any other wheel, it is empty."""

    digests: Sequence[str] = ()  # as `digest_of` gives them, from part 1 on
    stubs: Mapping[str, str] = {}  # by the name of each library that moved, its stub's

    def format(self) -> bytes:
        """Return the content of the file that holds the list."""
        stored = {"format": _FORMAT, "parts": self.digests, "stubs": self.stubs}
        return json.dumps(stored, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, wheel: WheelFile) -> "PartList":
        """Return a wheel's list. A damaged one raises BadArchive."""
        content = wheel.read_member(f"{wheel.dist_info}/{LIST_NAME}")
        if content is None:
            return cls()
        try:
            stored = json.loads(content)
            if stored["format"] != _FORMAT:
                raise BadArchive(wheel.path, f"has a {LIST_NAME} from a later wheelkiln.")
            stubs = {library: str(stub) for library, stub in stored["stubs"].items()}
            return cls([str(digest) for digest in stored["parts"]], stubs)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise BadArchive(wheel.path, f"has a damaged {LIST_NAME}.") from None


def name_part(wheel: WheelName, number: int, *, is_for_any_python: bool) -> WheelName:
    """Return the name of one of a wheel's parts, which count from 1."""
    tags = wheel.tags
    if is_for_any_python and not all(tag.interpreter.startswith("py") for tag in tags):
        tags = tuple(Tag("py3", "none", platform) for platform in wheel.platforms)
    return wheel._replace(project=f"{wheel.project}-part{number}", tags=tags)


def rename_for(member: str, old_dist_info: str, new_dist_info: str) -> str:
    """Return the name under which another wheel installs a member at the same place."""
    old, new = (
        name.removesuffix(".dist-info") + ".data/" for name in (old_dist_info, new_dist_info)
    )
    return new + member.removeprefix(old) if member.startswith(old) else member


def digest_of(part: WheelFile) -> str:
    """Return the digest of what a part installs. Its tags and its compression do not count."""
    record = part.read_member(f"{part.dist_info}/RECORD") or b""
    own = f"{part.dist_info}/".encode()
    rows = [row for row in record.splitlines() if not row.lstrip(b'"').startswith(own)]
    return hashlib.sha256(b"\n".join(sorted(rows))).hexdigest()


def find_parts(wheel: WheelFile) -> dict[WheelName, Path | None]:
    """Return the file of each of a wheel's parts, or None for one that is not beside it."""
    found: dict[WheelName, Path | None] = {}
    for number, digest in enumerate(PartList.read(wheel).digests, 1):
        names = [name_part(wheel.name, number, is_for_any_python=each) for each in (False, True)]
        paths = [wheel.path.with_name(str(name)) for name in names]
        found[names[0]] = next((path for path in paths if _has_digest(path, digest)), None)
    return found


def parts_beside(path: Path) -> list[Path]:
    """Return the parts that a file has beside it. Any fault is left for `check` to report."""
    if path.suffix != ".whl":
        return []
    try:
        with open_wheel(path) as wheel:
            return [part for part in find_parts(wheel).values() if part]
    except ConfigError:
        return []


def with_parts(paths: Iterable[Path]) -> list[Path]:
    """Return these files, each followed by its parts, and each file once."""
    files = [file for path in paths for file in (path, *parts_beside(path))]
    return list({file.resolve(): file for file in files}.values())


def without_parts(paths: Sequence[Path]) -> list[Path]:
    """Return those of these files that are no part of another of them."""
    parts = {part.resolve() for path in paths for part in parts_beside(path)}
    return [path for path in paths if path.resolve() not in parts]


def is_part(path: Path) -> bool:
    """Return whether a file is a part that wheelkiln has split from some wheel."""
    return bool(_PART_FILE.fullmatch(path.name)) and has_file_in_dist_info(path, MARK_NAME)


def has_file_in_dist_info(path: Path, name: str) -> bool:
    """Return whether a file is a sound wheel that has this file among its metadata."""
    try:
        with open_wheel(path) as wheel:
            return f"{wheel.dist_info}/{name}" in wheel.members_by_name
    except (BadArchive, FileNotFoundError, IsADirectoryError):
        return False


def _has_digest(path: Path, digest: str) -> bool:
    """Return whether a part with that digest is at a path. A damaged one raises BadArchive."""
    if not path.is_file():
        return False
    with open_wheel(path) as part:
        return digest_of(part) == digest
