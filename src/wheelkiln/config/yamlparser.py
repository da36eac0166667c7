"""The one module that parses YAML."""

from collections.abc import Iterator
from typing import Any

import yaml

from wheelkiln.config.shapes import ESCAPE_HINT
from wheelkiln.config.yamlnodes import Entry, Mapping, Node, Scalar, Sequence, is_null
from wheelkiln.errors import ConfigError, Location, Problems, pasted

MAX_DEPTH = 64
MAX_NODES = 200_000

_USUAL_HINT = (
    "Indent with spaces, not tabs, and put a space after a key's colon."
    " Quote a value that starts with * & @ { or holds ': '."
)
_SYNTAX_HINTS = {
    "while parsing a flow sequence": "Close that list with ], or quote an item that holds [ ] { }.",
    "while parsing a flow mapping": "Close that mapping with }, or quote a value with [ ] { }.",
    "while parsing a quoted scalar": ESCAPE_HINT,
    "while scanning an alias": "Quote a pattern that starts with *.",
    "while scanning a simple key": "That line needs a colon after its key, and then a space.",
}


def parse(content: bytes | str, source: str, problems: Problems) -> Node:
    """Text, unlike a file's bytes, is a command-line value and gets no line numbers."""
    composer = _Composer(content, source, problems)
    try:
        return composer.document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, composer, content) from None
    except yaml.reader.ReaderError as error:
        message = f"is not readable text: {error.reason} at byte {error.position}."
        raise ConfigError(message, "Save the file as UTF-8.", at=Location(source)) from None


def _syntax_error(
    error: yaml.MarkedYAMLError, composer: "_Composer", content: bytes | str
) -> ConfigError:
    context = (
        f" ({error.context} at {composer.location(error.context_mark)})" if error.context else ""
    )
    message = f"this is not valid YAML: {error.problem}{context}."
    hint = pasted(content) or _SYNTAX_HINTS.get(error.context or "", _USUAL_HINT)
    return ConfigError(message, hint, at=composer.location(error.problem_mark))


class _Composer:
    """Builds nodes from parser events, which lets the limits apply before memory is spent."""

    def __init__(self, content: bytes | str, source: str, problems: Problems) -> None:
        self._events: Iterator[Any] = yaml.parse(content, Loader=yaml.CSafeLoader)
        self._source = source
        self._has_lines = isinstance(content, bytes)
        self._problems = problems
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._node_count = 0
        self._deepest = 0
        self._previous_scalar_end = -2

    def location(self, mark: Any) -> Location:
        return Location(self._source, mark.line + 1 if mark and self._has_lines else None)

    def document(self) -> Node:
        documents = [
            self._node(next(self._events), 0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        filled = [node for node in documents if not is_null(node)]
        if len(filled) > 1:
            message = "a second YAML document starts."
            raise ConfigError(message, "Remove `---`.", at=filled[1].location)
        return filled[0] if filled else Scalar("", Location(self._source, 1))

    def _node(self, event: Any, depth: int) -> Node:
        location = self.location(event.start_mark)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", depth, location)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise ConfigError(f"YAML reads {event.tag} as a tag.", "Quote the value.", at=location)
        count_before, deepest_before = self._node_count, self._deepest
        self._deepest = depth
        self._count(1, depth, location)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, location)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(tuple(self._children(depth)), location)
        else:
            node = self._mapping(self._children(depth), location)
        if event.anchor:
            size, height = self._node_count - count_before, self._deepest - depth
            self._anchors[event.anchor] = (node, size, height)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _alias(self, anchor: str, depth: int, location: Location) -> Node:
        if anchor not in self._anchors:
            message = f"*{anchor} names no anchor above it."
            raise ConfigError(message, "Quote a pattern that starts with *.", at=location)
        node, size, height = self._anchors[anchor]
        self._count(size, depth + height, location)
        return node

    def _count(self, nodes: int, depth: int, location: Location) -> None:
        self._node_count += nodes
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise ConfigError(f"nesting is deeper than the limit of {MAX_DEPTH}.", at=location)
        if self._node_count > MAX_NODES:
            message = f"with aliases expanded, the file is over the limit of {MAX_NODES:,} values."
            raise ConfigError(message, at=location)

    def _scalar(self, event: Any, location: Location) -> Scalar:
        quoted = bool(event.style or event.tag)
        touching = event.start_mark.index == self._previous_scalar_end + 1
        self._previous_scalar_end = -2 if quoted or not event.value else event.end_mark.index
        if "\0" in event.value:
            self._problems.add("a value holds a NUL character.", ESCAPE_HINT, at=location)
        same_line = event.start_mark.column > 0
        return Scalar(event.value, location, quoted, touching and same_line and not quoted)

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, children: Iterator[Node], location: Location) -> Mapping:
        own: dict[str, Entry] = {}
        for key, value in zip(children, children, strict=True):
            if not isinstance(key, Scalar):
                self._problems.add("a key must be plain text.", "Quote it.", at=key.location)
            elif key.text in own:
                self._problems.add(
                    f"the key {key.text} is given twice, here and at {own[key.text].key.location}.",
                    "Join the two, or remove one.",
                    at=key.location,
                )
            else:
                own[key.text] = Entry(key, value)
        inherited = self._merged(own.pop("<<").value) if "<<" in own else {}
        return Mapping({**inherited, **own}, location)

    def _merged(self, node: Node) -> dict[str, Entry]:
        merged: dict[str, Entry] = {}
        for source in node.items if isinstance(node, Sequence) else (node,):
            if isinstance(source, Mapping):
                merged |= {k: entry for k, entry in source.entries.items() if k not in merged}
            else:
                self._problems.add("<< needs a mapping or a list of mappings.", at=source.location)
        return merged
