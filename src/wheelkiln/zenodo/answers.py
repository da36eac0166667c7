"""This module says what the answers of the records API must hold, and checks them."""

from typing import Any

# A shape is a type, a list with the shape of each item, or an object with that of each field.
# A field whose key ends in "?" may be absent.
Shape = Any

ANY_OBJECT: Shape = {}
TERM: Shape = {"id": str}
RECORD: Shape = {
    "id": str,
    "is_published": bool,
    "metadata": {"title?": str, "version?": str},
    "files": {"entries?": dict},
    "parent": dict,
    "pids?": {"doi?": dict},
    "access?": dict,
    "custom_fields?": dict,
}
FILE_LIST: Shape = {"entries": [{"key": str, "status": str}]}


def page_of(hit: Shape) -> Shape:
    """Return the shape of one page of a search."""
    return {"hits": {"hits": [hit], "total": int}}


def has_shape(value: object, shape: Shape) -> bool:
    """Return whether parsed JSON holds all that a shape asks for. It may hold more."""
    if isinstance(shape, list):
        return isinstance(value, list) and all(has_shape(item, shape[0]) for item in value)
    if not isinstance(shape, dict):
        return isinstance(value, shape)
    if not isinstance(value, dict):
        return False
    for key, field_shape in shape.items():
        name = key.removesuffix("?")
        is_optional = name != key
        if is_optional and name not in value:
            continue
        if not has_shape(value.get(name), field_shape):
            return False
    return True
