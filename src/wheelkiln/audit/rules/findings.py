"""What a rule has to say about a file."""

from typing import NamedTuple

ERROR, WARNING = "error", "warning"
# Other indexes do not apply these.
ONLY_FOR_PYPI = frozenset(
    {"file-size", "project-size", "platform-tag", "local-version", "direct-url", "classifier"}
    | {"compression-ratio"}
)


class Finding(NamedTuple):
    rule: str
    message: str
    severity: str = ERROR
