"""Decides a wheel's tags, and reads and spells a set of them."""

from collections.abc import Iterable

from packaging.tags import Tag, parse_tag

from wheelkiln.platforms import Platform
from wheelkiln.python import PythonVersion

# The tags of one wheel, in the order that its file name has.
Tags = tuple[Tag, ...]

PURE: Tags = (Tag("py3", "none", "any"),)


def for_libraries(platform: Platform) -> Tags:
    """Return the tag for a wheel with plain shared libraries, as for ctypes: any Python will do."""
    return (Tag("py3", "none", platform.tag()),)


def for_extensions(platform: Platform, abi: str, abi3: PythonVersion | None) -> Tags:
    """Return the tag for a wheel with extension modules.

    With `abi3`, it is for the stable ABI from that Python on. Otherwise it is for the one ABI
    `abi`, such as cp314t.
    """
    if abi3:
        return (Tag(abi3.interpreter_tag, "abi3", platform.tag()),)
    return (Tag(PythonVersion.from_abi(abi).interpreter_tag, abi, platform.tag()),)


def on_platform(tags: Tags, platform: str) -> Tags:
    """Return the tags with `platform` in place of their own platforms, and without repeats."""
    moved = [Tag(tag.interpreter, tag.abi, platform) for tag in tags]
    return tuple(dict.fromkeys(moved))


def parse(text: str) -> Tags:
    """Return the tags that a text such as py2.py3-none-any stands for, in its order."""
    return in_written_order(parse_tag(text), text)


def in_written_order(tags: Iterable[Tag], text: str) -> Tags:
    """Return the tags in the order in which `text` names their parts.

    packaging gives them as a set, and a wheel's name must be written back as it was read.
    """
    lowered = text.lower()

    def places_in_text(tag: Tag) -> tuple[int, int, int]:
        return lowered.rfind(tag.interpreter), lowered.rfind(tag.abi), lowered.rfind(tag.platform)

    return tuple(sorted(tags, key=places_in_text))


def compressed(tags: Tags) -> str:
    """Return the tags as a wheel's file name spells them, such as py2.py3-none-any."""
    interpreters = _join_distinct(tag.interpreter for tag in tags)
    abis = _join_distinct(tag.abi for tag in tags)
    platforms = _join_distinct(tag.platform for tag in tags)
    return f"{interpreters}-{abis}-{platforms}"


def _join_distinct(parts: Iterable[str]) -> str:
    """Join the parts with dots, in their order and each once."""
    return ".".join(dict.fromkeys(parts))
