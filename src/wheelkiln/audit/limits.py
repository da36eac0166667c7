"""The limit on a wheel's size, and the verdict on a wheel."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from wheelkiln import console, sizes
from wheelkiln.config import Settings, settings
from wheelkiln.errors import Location, WheelkilnError

if TYPE_CHECKING:
    from wheelkiln.audit.breakdown import Breakdown

_LARGEST_MEMBERS_SHOWN = 5


class Limit(NamedTuple):
    """The most bytes that a wheel may have."""

    bytes: int
    location: Location | None = None  # where it was set, or None for PyPI's default
    lifted_at: Location | None = None  # where it was told not to be enforced

    @classmethod
    def of(cls, resolved: Settings) -> Self:
        """Return the limit that a build's settings state."""
        lifted_at = None
        if not resolved[settings.ENFORCE_SIZE_LIMIT]:
            lifted_at = resolved.location(settings.ENFORCE_SIZE_LIMIT)
        return cls(resolved[settings.SIZE_LIMIT], resolved.location(settings.SIZE_LIMIT), lifted_at)

    @classmethod
    def given(cls, text: str | None) -> Self | None:
        """Return the limit that the option --limit states, such as 100M, or None without it."""
        if text is None:
            return None
        location = Location("--limit")
        return cls(sizes.parse_size(text, location), location)

    def passes(self, size: int) -> bool:
        """Return whether a wheel of that size is within the limit, or the limit is not enforced."""
        return size <= self.bytes or self.lifted_at is not None

    def verdict(self, size: int) -> str:
        """Return how a size compares with the limit, in words that complete "The wheel is ..."."""
        source = self.location or "PyPI's default"
        limit = f"the limit of {sizes.exact(self.bytes)}, from {source}"
        if size <= self.bytes:
            return f"{sizes.exact(size)}, within {limit}"
        verdict = f"{sizes.exact(size)}, which is {sizes.exact(size - self.bytes)} over {limit}"
        if self.lifted_at:
            verdict += f", which {self.lifted_at} does not enforce"
        return verdict

    def verdict_on(self, breakdown: "Breakdown") -> str:
        """Return the `verdict` on a wheel. For a split one, that is on the largest of its files."""
        verdict = self.verdict(breakdown.largest_file)
        if not breakdown.split_sizes:
            return verdict
        count = len(breakdown.split_sizes)
        return f"{sizes.exact(breakdown.size)} in {count} files. The largest is {verdict}"


def enforce(wheel: Path, limit: Limit, *, quietly: bool = False) -> None:
    """Raise a WheelkilnError if a wheel is too large, and otherwise print the verdict.

    `quietly` prints nothing for a wheel within the limit. A wheel that is too large stays where it
    is, so that it can be examined.
    """
    size = wheel.stat().st_size
    if not limit.passes(size):
        # Imported late: a build that is within its limit needs no reader of binaries.
        from wheelkiln.audit.breakdown import break_down

        raise too_large_error(break_down(wheel), limit, is_own_build=True)
    if size > limit.bytes:
        console.warn(f"{wheel.name} is {limit.verdict(size)}.")
    elif not quietly:
        console.note(f"{wheel.name} is {limit.verdict(size)}.")


def too_large_error(breakdown: "Breakdown", limit: Limit, *, is_own_build: bool) -> WheelkilnError:
    """Return the error for a wheel over its limit, with its largest members and the ways out.

    `is_own_build` says that the project has built the wheel, so that a setting can help, and that
    the user has not been shown the report of `wheelkiln size`.
    """
    from wheelkiln.audit.savings import limit_option, shrink_hints, split_hints

    hints = ["Its largest members, compressed:"]
    for name, size in list(breakdown.files.items())[:_LARGEST_MEMBERS_SHOWN]:
        hints.append(f"{size:>15,}  {console.printable(name)}")
    quoted_path = console.format_command([breakdown.path])
    if is_own_build:
        hints.append(f"See what the bytes are:   wheelkiln size {quoted_path}")
    hints += split_hints(breakdown, limit.bytes, is_own_build=is_own_build)
    if breakdown.libraries:
        option = " ".join(limit_option(limit.bytes))
        hints.append(f"Find GPU lists that fit:  wheelkiln fit {quoted_path} {option}")
    hints += shrink_hints(breakdown, limit.bytes, is_own_build=is_own_build)
    return WheelkilnError(f"{breakdown.path.name} is {limit.verdict_on(breakdown)}.", *hints)
