"""Checks that the dynamic loader would find every library and symbol that a wheel needs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from wheelkiln.audit.loading import providers
from wheelkiln.audit.loading.doubts import Doubt, group_doubts
from wheelkiln.audit.loading.resolution import LIBRARY, SYMBOL, UnmetNeed
from wheelkiln.audit.needs import find_needs_of_build
from wheelkiln.audit.rules.checked import CheckedWheel
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, Rule, some

MISSING_LIBRARY = Rule("missing-library")
UNDEFINED_SYMBOL = Rule("undefined-symbol")


def check(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report each library and symbol that a binary needs, and would not get once installed."""
    # A wheel has no tags if its name is malformed, which the rule file-name reports.
    if not wheel.binaries or not wheel.file.tags:
        return
    needs = find_needs_of_build(
        wheel.file, wheel.view, wheel.breakdown, wheel.expected.provided_libs
    )
    has_linux_tag = any(tag.platform.startswith("linux_") for tag in wheel.file.tags)
    for need in needs.unmet:
        # A damaged binary is listed as needing itself. The rule damaged-binary reports that.
        if need.kind == LIBRARY and need.name != need.member:
            yield _report_missing_library(
                need, has_linux_tag=has_linux_tag, is_own=wheel.expected.is_own
            )
    yield from report_undefined_symbols(needs.unmet, "Link it with the library that does.")
    yield from report_doubts(needs.doubts, is_own=wheel.expected.is_own)


def report_doubts(doubts: Iterable[Doubt], *, is_own: bool) -> Iterator[Finding]:
    """Yield the warnings for needs that may or may not be met.

    The project can know what the file does not show, so its own wheel is not published on a guess.
    """
    for group in group_doubts(doubts):
        rule = MISSING_LIBRARY if group.kind == LIBRARY else UNDEFINED_SYMBOL
        message = f"It cannot be known from the file {group.phrase}."
        stops_publishing = is_own and group.has_no_source
        if stops_publishing:
            message += " Link it so that it loads by itself, or allow this rule if it is meant."
        yield Finding(rule, message, WARNING, stops_publishing=stops_publishing)


def _report_missing_library(library: UnmetNeed, *, has_linux_tag: bool, is_own: bool) -> Finding:
    """Return the finding for a missing library. It is a warning if the wheel may still work."""
    message = f"{library.member} needs {library.name}, but {library.reason}."
    if library.is_misplaced:
        return Finding(MISSING_LIBRARY, f"{message} Add an rpath that starts with $ORIGIN.")

    stops_publishing = False
    if library.is_sought_elsewhere:  # Optional parts are made that way.
        severity = WARNING
    elif has_linux_tag and not providers.is_of_gpu_stack(library.name):
        severity = WARNING  # A linux_* tag allows any library of the system.
        stops_publishing = is_own  # Only provided_libs says that the project's users have it.
    else:
        severity = ERROR
    hint = (
        "Bundle it with the setting manylinux, require the package that has it,"
        " or list it in provided_libs."
    )
    return Finding(
        MISSING_LIBRARY, f"{message} {hint}", severity, stops_publishing=stops_publishing
    )


def report_undefined_symbols(unmet: Iterable[UnmetNeed], hint: str) -> Iterator[Finding]:
    """Yield one finding for all the symbols that one member lacks for the same reason."""
    groups = defaultdict(list)
    for need in unmet:
        if need.kind == SYMBOL:
            groups[need.member, need.reason].append(need.name)
    for (member, reason), names in sorted(groups.items()):
        message = f"{member} uses {some(sorted(names))}, but {reason}. {hint}"
        yield Finding(UNDEFINED_SYMBOL, message, member=member)
