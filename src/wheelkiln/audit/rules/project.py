"""A project's own rules for its wheels."""

from collections.abc import Iterator

from wheelkiln.audit.rules.checked import Checked
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, some
from wheelkiln.gpu import coverage, vendors
from wheelkiln.gpu.nvidia import capabilities
from wheelkiln.patterns import matcher


def size_findings(wheel: Checked) -> Iterator[Finding]:
    if wheel.limit.location and not wheel.limit.passes(size := wheel.path.stat().st_size):
        yield Finding("size-limit", f"It is {wheel.limit.verdict(size)}.")


def contents_findings(wheel: Checked) -> Iterator[Finding]:
    for pattern, location in wheel.expected.contents.get("require", ()):
        if not any(map(matcher([pattern]), wheel.breakdown.files)):
            yield Finding("contents", f"Nothing matches {pattern}, which {location} requires.")
    for pattern, location in wheel.expected.contents.get("forbid", ()):
        if found := sorted(filter(matcher([pattern]), wheel.breakdown.files)):
            yield Finding("contents", f"It has {some(found)}, which {location} forbids.")


def module_findings(wheel: Checked) -> Iterator[Finding]:
    modules = set(wheel.expected.modules)
    if lacking := modules and sorted(modules - wheel.breakdown.files.keys()):
        yield Finding("missing-module", f"It lacks {some(lacking)}, which the source has.", WARNING)


def gpu_findings(wheel: Checked) -> Iterator[Finding]:
    if (names := wheel.expected.capabilities) is None:
        return
    libraries, asked = wheel.breakdown.libraries, f"which {wheel.expected.asker} asks for"
    codes = vendors.parse(n.partition(":")[0] for n in names if n not in capabilities.KEYWORDS)
    native = {gpu for code in codes if not code.is_ptx for gpu in code.gpus}
    wanted = [(gpu, gpu in native) for code in codes for gpu in code.gpus]
    # A target with capabilities of its own declares its gaps.
    severity = WARNING if any(target.capabilities for target in wheel.expected.targets) else ERROR
    for name, fault in wheel.breakdown.unreadable.items():
        yield Finding("unreadable", f"{name!r} {fault}.")
    if not libraries:
        yield Finding("gpus", f"It has no GPU code, {asked}.")
    for vendor in vendors.by_vendor(codes).keys() - coverage.of_each_vendor(libraries).keys():
        if libraries:
            yield Finding("gpus", f"It has no GPU code for {vendor.name}, {asked}.")
    for name, gpu, outcome in coverage.shortfalls(libraries, wanted):
        said = f"{name} is {outcome.verdict} on {vendors.key(gpu)}, {asked}"
        yield Finding("gpus", f"{said}: {outcome.figures}.", severity)
