"""The size limit: which one holds for a wheel, and the verdict."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from wheelkiln import console, sizes
from wheelkiln.config import Settings, settings
from wheelkiln.errors import Location, WheelkilnError

if TYPE_CHECKING:
    from wheelkiln.audit.breakdown import Breakdown

_LARGEST_SHOWN = 5


class Limit(NamedTuple):
    bytes: int
    location: Location | None = None
    lifted_at: Location | None = None  # where it was told not to be enforced

    @classmethod
    def of(cls, resolved: Settings) -> Self:
        is_enforced = resolved[settings.ENFORCE_SIZE_LIMIT]
        lifted_at = None if is_enforced else resolved.location(settings.ENFORCE_SIZE_LIMIT)
        return cls(resolved[settings.SIZE_LIMIT], resolved.location(settings.SIZE_LIMIT), lifted_at)

    @classmethod
    def given(cls, text: str | None) -> Self | None:
        location = Location("--limit")
        return None if text is None else cls(sizes.parse_size(text, location), location)

    def passes(self, size: int) -> bool:
        return size <= self.bytes or self.lifted_at is not None

    def verdict(self, size: int) -> str:
        source = self.location or "PyPI's default"
        limit = f"the limit of {sizes.exact(self.bytes)}, from {source}"
        if size <= self.bytes:
            return f"{sizes.exact(size)}, within {limit}"
        lifted = f", which {self.lifted_at} does not enforce" if self.lifted_at else ""
        return (
            f"{sizes.exact(size)}, which is {sizes.exact(size - self.bytes)} over {limit}{lifted}"
        )


def enforce(wheel: Path, limit: Limit, *, quietly: bool = False) -> None:
    """A wheel that is too large stays where it is, so that it can be examined."""
    size = wheel.stat().st_size
    if not limit.passes(size):
        raise refusal(wheel, limit)
    if size > limit.bytes:
        console.warn(f"{wheel.name} is {limit.verdict(size)}.")
    elif not quietly:
        console.note(f"{wheel.name} is {limit.verdict(size)}.")


def refusal(wheel: Path, limit: Limit, known: "Breakdown | None" = None) -> WheelkilnError:
    from wheelkiln.audit.breakdown import break_down
    from wheelkiln.audit.savings import limit_option, shrink_hints

    parts = known or break_down(wheel)
    largest = list(parts.files.items())[:_LARGEST_SHOWN]
    quoted, option = console.typed([wheel]), " ".join(limit_option(limit.bytes))
    # A caller that has the breakdown has shown it.
    commands = [] if known else [f"See what the bytes are:   wheelkiln size {quoted}"]
    if parts.libraries:
        commands.append(f"Find GPU lists that fit:  wheelkiln fit {quoted} {option}")
    return WheelkilnError(
        f"{wheel.name} is {limit.verdict(wheel.stat().st_size)}.",
        "Its largest members, compressed:",
        *(f"{size:>15,}  {console.printable(name)}" for name, size in largest),
        *commands,
        *shrink_hints(parts, limit.bytes, is_own=not known),
    )
