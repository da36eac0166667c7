"""Rules for libraries and symbols that the dynamic loader would not find."""

from collections.abc import Iterator
from itertools import groupby

from wheelkiln.audit.loading import providers
from wheelkiln.audit.loading.resolution import LIBRARY, SYMBOL, Unmet
from wheelkiln.audit.needs import needs_of
from wheelkiln.audit.rules.checked import Checked
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, some
from wheelkiln.wheel.names import WheelName, name_and_version

_WAYS_OUT = (
    "Bundle it with the setting manylinux, require the package that has it,"
    " or list it in provided_libs."
)


def loading_findings(wheel: Checked) -> Iterator[Finding]:
    if not wheel.breakdown.binaries or not (name := _name_of(wheel)):
        return
    unmet = needs_of(wheel.breakdown, wheel.expected.provided_libs).unmet
    is_portable = not any(platform.startswith("linux_") for platform in name.platforms)
    # Another rule reports a damaged binary itself.
    for each in (each for each in unmet if each.kind == LIBRARY and each.name != each.member):
        way_out = "Add an rpath that starts with $ORIGIN." if each.is_misplaced else _WAYS_OUT
        message = f"{each.member} needs {each.name}, but {each.reason}. {way_out}"
        yield Finding("missing-library", message, _severity(each, is_portable))
    symbols = sorted((each.member, each.reason, each.name) for each in unmet if each.kind == SYMBOL)
    for (member, reason), alike in groupby(symbols, key=lambda symbol: symbol[:2]):
        message = f"{member} uses {some([symbol[2] for symbol in alike])}, but {reason}."
        yield Finding("undefined-symbol", f"{message} Link it with the library that does.")


def _name_of(wheel: Checked) -> WheelName | None:
    """Another rule reports a name that is not a wheel's."""
    return WheelName.parse(wheel.path.name) if name_and_version(wheel.path.name) else None


def _severity(library: Unmet, is_portable: bool) -> str:
    if library.is_sought:  # as for a part that is optional
        return WARNING
    # A linux_* tag allows any library of the system.
    is_systems = not (library.is_misplaced or providers.is_of_gpu_stack(library.name))
    return WARNING if is_systems and not is_portable else ERROR
