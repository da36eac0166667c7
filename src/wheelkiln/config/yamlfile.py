"""Loads a YAML file. Its nodes are cached, since importing PyYAML is much of a quick build."""

from pathlib import Path
from typing import Any

from wheelkiln.cache import Files, cached
from wheelkiln.config.yamlnodes import Entry, Mapping, Node, Scalar, Sequence
from wheelkiln.errors import Location, Problems
from wheelkiln.files import read_input


def load(path: Path, shown_as: str, problems: Problems) -> Node:
    """Return the document in a YAML file, whose locations call the file `shown_as`.

    Mistakes that the reading can go past, such as duplicate keys, are added to `problems`. Any
    other raises ConfigError.
    """
    content = read_input(path, shown_as)

    def parse() -> tuple[Any, Files | None]:
        """Return the parsed document as JSON, and the files whose change puts it out of date."""
        from wheelkiln.config import yamlparser

        problem_count = len(problems.found)
        document = yamlparser.parse(content, shown_as, problems)
        if len(problems.found) > problem_count:
            # It is not cached, so that the next run reports these problems again.
            return _node_to_json(document), None
        return _node_to_json(document), [yamlparser.__file__]

    stored = cached(("yaml", content), parse)
    return _node_from_json(stored, shown_as)


def _node_to_json(node: Node) -> list[Any]:
    """Return a node as the cache stores it: a list of its line, its kind and then its contents.

    The contents of a mapping are its keys and values in turn.
    """
    line = node.location.line
    if isinstance(node, Scalar):
        return [line, "scalar", node.text, node.quoted, node.after_bare_comma]
    if isinstance(node, Sequence):
        items = [_node_to_json(item) for item in node.items]
        return [line, "sequence", *items]
    keys_and_values = []
    for entry in node.entries.values():
        keys_and_values.append(_node_to_json(entry.key))
        keys_and_values.append(_node_to_json(entry.value))
    return [line, "mapping", *keys_and_values]


def _node_from_json(stored: list[Any], file_name: str) -> Node:
    """Rebuild the node that `_node_to_json` stored, with its locations in the named file."""
    line, kind, *contents = stored
    location = Location(file_name, line)
    if kind == "scalar":
        text, quoted, after_bare_comma = contents
        return Scalar(text, location, quoted, after_bare_comma)
    children: list[Any] = [_node_from_json(child, file_name) for child in contents]
    if kind == "sequence":
        return Sequence(tuple(children), location)
    keys = children[::2]
    values = children[1::2]
    entries = {}
    for key, value in zip(keys, values, strict=True):
        entries[key.text] = Entry(key, value)
    return Mapping(entries, location)
