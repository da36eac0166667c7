"""Steps from a wheel to a wheel."""

from typing import Protocol

from wheelkiln.wheel.model import Wheel


class Rewrite(Protocol):
    def __call__(self, wheel: Wheel) -> Wheel:
        """Members that it leaves alone stay where they are, unread."""
