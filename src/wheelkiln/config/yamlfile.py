"""Loads a YAML file. Its nodes are cached, since importing PyYAML is much of a quick build."""

from pathlib import Path
from typing import Any

from wheelkiln.cache import Files, cached
from wheelkiln.config.yamlnodes import Entry, Mapping, Node, Scalar, Sequence
from wheelkiln.errors import Location, Problems
from wheelkiln.files import read_input


def load(path: Path, shown_as: str, problems: Problems) -> Node:
    """Duplicate keys go to `problems`; what stops the reading raises ConfigError."""
    content = read_input(path, shown_as)

    def parse() -> tuple[Any, Files | None]:
        from wheelkiln.config import yamlparser

        before = len(problems.found)
        stored = _stored(yamlparser.parse(content, shown_as, problems))
        return stored, [yamlparser.__file__] if len(problems.found) == before else None

    return _node(cached(("yaml", content), parse), shown_as)


def _stored(node: Node) -> list[Any]:
    if isinstance(node, Scalar):
        return [node.location.line, "scalar", node.text, node.quoted, node.after_bare_comma]
    if isinstance(node, Sequence):
        return [node.location.line, "sequence", *map(_stored, node.items)]
    return [node.location.line, "mapping", *(_stored(n) for e in node.entries.values() for n in e)]


def _node(stored: list[Any], source: str) -> Node:
    line, kind, *parts = stored
    location = Location(source, line)
    if kind == "scalar":
        return Scalar(parts[0], location, *parts[1:])
    children: list[Any] = [_node(part, source) for part in parts]
    if kind == "sequence":
        return Sequence(tuple(children), location)
    return Mapping(
        {k.text: Entry(k, v) for k, v in zip(children[::2], children[1::2], strict=True)}, location
    )
