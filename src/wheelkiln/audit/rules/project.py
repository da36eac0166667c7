"""Checks a wheel's size and members against what its project states."""

from collections.abc import Iterator

from wheelkiln.audit.rules.checked import CheckedWheel
from wheelkiln.audit.rules.findings import Finding, Rule, some
from wheelkiln.patterns import find_near_miss, matcher

SIZE_LIMIT = Rule("size-limit")
CONTENTS = Rule("contents")
MISSING_MODULE = Rule("missing-module")


def check(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report where the wheel breaks its project's size_limit, contents or packages."""
    yield from _check_size_limit(wheel)
    yield from _check_contents(wheel)
    yield from _check_modules(wheel)


def _check_size_limit(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report a wheel that is over a limit which the user has set."""
    if not wheel.limit.location:  # It is PyPI's default, which the rule file-size applies.
        return
    if not wheel.limit.passes(wheel.breakdown.largest_file):
        yield Finding(SIZE_LIMIT, f"It is {wheel.limit.verdict_on(wheel.breakdown)}.")


def _check_contents(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report each `require` pattern that matches no member, and each `forbid` one that does."""
    for required in wheel.expected.contents.get("require", ()):
        if not _find_matching_members(wheel, required.text):
            message = f"Nothing matches {required.text}, which {required.location} requires."
            yield Finding(CONTENTS, message)
    for forbidden in wheel.expected.contents.get("forbid", ()):
        members = _find_matching_members(wheel, forbidden.text)
        if members:
            yield Finding(CONTENTS, f"It has {some(members)}, which {forbidden.location} forbids.")
            continue
        # A pattern such as include/* guards against a stray directory at the top.
        is_anchored = forbidden.text.endswith(("/*", "/**"))
        near_miss = find_near_miss(forbidden.text, wheel.breakdown.files, is_anchored=is_anchored)
        if near_miss:
            message = f"It has {near_miss.path}, which {forbidden.location} seems meant to forbid."
            yield Finding(CONTENTS, f"{message} {'. '.join(near_miss.hints)}")


def _find_matching_members(wheel: CheckedWheel, pattern: str) -> list[str]:
    """Return the sorted names of the members that match a pattern in the style of .gitignore."""
    matches = matcher([pattern])
    return sorted(name for name in wheel.breakdown.files if matches(name))


def _check_modules(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report each Python module that the project's source has and the wheel lacks."""
    for member in sorted(set(wheel.expected.modules) - wheel.file.members_by_name.keys()):
        message = f"It lacks {member}, which the source has."
        hint = "Commit the module and build again, or exclude it."
        yield Finding(MISSING_MODULE, f"{message} {hint}", member=member)
