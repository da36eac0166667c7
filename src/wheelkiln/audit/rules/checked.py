"""Defines what a rule for a wheel's contents is given: the wheel, and what is expected of it."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.buildview import BuildView
from wheelkiln.audit.limits import Limit
from wheelkiln.audit.loading import systems
from wheelkiln.binary.model import LINUX
from wheelkiln.config import Target
from wheelkiln.errors import Located
from wheelkiln.wheel.layout import module_of
from wheelkiln.wheel.wheelfile import WheelFile


class GpuRequest(NamedTuple):
    """The GPUs that a wheel is meant to run on."""

    capabilities: Sequence[str]  # such as sm_80, compute_90 or gfx942
    origin: str  # who asks for them, such as wheelkiln.yaml:3


class Expected(NamedTuple):
    """What a project expects of its wheel. The defaults are for somebody else's wheel."""

    is_own: bool = False  # The wheel is the project's.
    contents: Mapping[str, Sequence[Located]] = {}  # the patterns under `require` and `forbid`
    modules: Sequence[str] = ()  # the members that the source's Python modules become
    targets: Sequence[Target] = ()
    gpus: GpuRequest | None = None  # None for a wheel without GPU code
    provided_libs: Sequence[str] = ()
    link_flags: Sequence[str] = ()
    backend_cpu_flags: Sequence[str] = ()  # Another backend leaves no note of them in a binary.
    torch_version: Version | None = None  # the one that the wheel was built with


class CheckedWheel:
    """An open wheel whose members can all be read, with what it is checked against.

    `breakdown` and `binaries` are those of `view`: one build, or else the whole wheel.
    """

    def __init__(
        self,
        file: WheelFile,
        breakdown: Breakdown,
        expected: Expected,
        limit: Limit,
        baseline: Path | None = None,
        view: BuildView | None = None,
    ) -> None:
        self.file = file
        self.view = view or BuildView.of_whole(file)
        self.breakdown = self.view.show_breakdown(breakdown)
        self.expected = expected
        self.limit = limit  # on its size
        self.baseline = baseline  # an earlier wheel, whose exports it must keep
        self.binaries = self.breakdown.binaries  # its libraries and programs, by member name

    @cached_property
    def judged_systems(self) -> list[str]:
        """The systems whose binaries count. Those for any other system are spare."""
        return systems.list_judged_systems(self.file.tags, self.breakdown)

    @cached_property
    def for_linux(self) -> "CheckedWheel":
        """The wheel without any binaries but ELF ones, and without those too if they are spare."""
        return self._with_binaries_for([LINUX] if LINUX in self.judged_systems else [])

    @cached_property
    def without_spares(self) -> "CheckedWheel":
        """The wheel with only the binaries for the systems that count."""
        return self._with_binaries_for(self.judged_systems)

    def _with_binaries_for(self, kept: Sequence[str]) -> "CheckedWheel":
        shown = copy(self)
        shown.breakdown = systems.with_binaries_for(self.breakdown, *kept)
        shown.binaries = shown.breakdown.binaries
        shown.extensions = [name for name in self.extensions if name in shown.binaries]
        return shown

    @cached_property
    def extensions(self) -> list[str]:
        """The names of the binaries that Python can import."""
        return [name for name, binary in self.binaries.items() if module_of(name, binary.exports)]


def is_bundled(member: str) -> bool:
    """Return whether the member lies where auditwheel, delvewheel or delocate bundles libraries."""
    top_directory = member.partition("/")[0]
    return top_directory.endswith((".libs", ".dylibs")) or "/.dylibs/" in member
