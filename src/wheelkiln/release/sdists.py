"""Checks that an sdist has the headers that its users need to build it, on whatever machine."""

from collections.abc import Iterator

from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.config import Project
from wheelkiln.pipeline.backends.own.sdists import find_missing_includes
from wheelkiln.pipeline.check import ArchiveContents

MISSING_HEADER = Rule("missing-header")


def check_headers(project: Project, contents: ArchiveContents) -> Iterator[Finding]:
    """Report each file that a target's source includes, and that the project's sdist lacks."""
    for unpacked in find_missing_includes(project, set(contents.members)):
        problem = unpacked.problem
        message = " ".join((f"{problem.location}: {problem.message}", *problem.hints))
        yield Finding(MISSING_HEADER, message, member=unpacked.path)
