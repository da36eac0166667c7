"""Decides a wheel's tags, and spells a set of them."""

from collections.abc import Iterable

from packaging.tags import Tag, parse_tag

from wheelkiln.platforms import Platform
from wheelkiln.python import PythonVersion

Tags = tuple[Tag, ...]

PURE: Tags = (Tag("py3", "none", "any"),)


def for_libraries(platform: Platform) -> Tags:
    """Shared libraries alone, as for ctypes, serve every Python."""
    return (Tag("py3", "none", platform.tag()),)


def for_extensions(platform: Platform, abi: str, abi3: PythonVersion | None) -> Tags:
    """Return the tag for extensions: that of `abi3` if it is given, or else of the ABI `abi`."""
    if abi3:
        return (Tag(abi3.interpreter_tag, "abi3", platform.tag()),)
    return (Tag(PythonVersion.from_abi(abi).interpreter_tag, abi, platform.tag()),)


def on_platform(tags: Tags, platform: str) -> Tags:
    return tuple(dict.fromkeys(Tag(tag.interpreter, tag.abi, platform) for tag in tags))


def parse(text: str) -> Tags:
    return as_written(parse_tag(text), text)


def as_written(tags: Iterable[Tag], text: str) -> Tags:
    return tuple(sorted(tags, key=lambda tag: [text.lower().rfind(part) for part in _parts(tag)]))


def compressed(tags: Tags) -> str:
    """As in a file's name: py2.py3-none-any."""
    columns = zip(*map(_parts, tags), strict=True)
    return "-".join(".".join(dict.fromkeys(column)) for column in columns)


def _parts(tag: Tag) -> tuple[str, str, str]:
    return tag.interpreter, tag.abi, tag.platform
