"""A sound wheel under `check`, with what its project expects of it."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.metadata import RawMetadata, parse_email
from packaging.version import Version

from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.audit.limits import Limit
from wheelkiln.config import Target
from wheelkiln.errors import ConfigError, Located
from wheelkiln.gpu.coverage import of_each_vendor
from wheelkiln.gpu.vendors import GpuVendor
from wheelkiln.wheel.archive import open_archive
from wheelkiln.wheel.layout import module_of
from wheelkiln.wheel.names import WheelName, info_directory
from wheelkiln.wheel.tags import Tags


class Expected(NamedTuple):
    contents: Mapping[str, Sequence[Located]] = {}
    modules: Sequence[str] = ()
    targets: Sequence[Target] = ()
    capabilities: Sequence[str] | None = None  # None for a wheel without GPU code
    asker: str = ""  # of those capabilities
    provided_libs: Sequence[str] = ()
    is_own: bool = False  # The wheel is the project's.
    link_flags: Sequence[str] = ()
    backend_cpu_flags: Sequence[str] = ()  # Another backend leaves no note of them.
    torch_version: Version | None = None  # that it was built with


class Checked:
    """`expect` is told whose GPUs the wheel has code for, which shows what `auto` decided."""

    def __init__(
        self,
        path: Path,
        limit: Limit,
        baseline: Path | None,
        expect: Callable[[Container[GpuVendor]], Expected] | None,
    ) -> None:
        self.path, self.limit, self.baseline, self._expect = path, limit, baseline, expect

    @cached_property
    def breakdown(self) -> Breakdown:
        return break_down(self.path, with_dynamic=True)

    @cached_property
    def tags(self) -> Tags:
        try:
            return WheelName.parse(self.path.name).tags
        except ConfigError:  # reported by the rules for names
            return ()

    @cached_property
    def metadata(self) -> RawMetadata:
        name = f"{info_directory(self.path.name)}/METADATA"
        with open_archive(self.path) as archive:
            found = (archive.read(entry) for entry in archive.members if entry.filename == name)
            return parse_email(next(found, b""))[0]

    @cached_property
    def extensions(self) -> list[str]:
        binaries = self.breakdown.binaries
        return [name for name in binaries if module_of(name, binaries[name].exports)]

    @cached_property
    def expected(self) -> Expected:
        vendors = of_each_vendor(self.breakdown.libraries)
        return self._expect(vendors) if self._expect else Expected()
