"""What a rule has to say about a file."""

from collections.abc import Sequence
from typing import NamedTuple

from wheelkiln.errors import listing

_MOST_NAMED = 10
ERROR, WARNING = "error", "warning"
# Other indexes do not apply these.
ONLY_FOR_PYPI = frozenset(
    {"file-size", "project-size", "platform-tag", "local-version", "direct-url", "classifier"}
    | {"compression-ratio", "metadata-too-new", "summary", "provides"}
    | {"url", "url-label", "email", "script-name"}
)


class Finding(NamedTuple):
    rule: str
    message: str
    severity: str = ERROR


def some(names: Sequence[str]) -> str:
    more = [f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    return listing([*names[:_MOST_NAMED], *more])
