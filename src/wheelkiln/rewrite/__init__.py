"""Steps that make one wheel from another, such as stripping it or giving it another name."""

from typing import Protocol

from wheelkiln.wheel.model import Wheel


class Rewrite(Protocol):
    """A step that is called with a wheel, and returns the changed wheel."""

    def __call__(self, wheel: Wheel) -> Wheel:
        """Return the rewritten wheel. Members that are left alone stay where they are, unread."""
