"""Everything that the commands of one build follow from, found and checked."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from wheelkiln.config import Settings, Target, settings, variables
from wheelkiln.errors import Located
from wheelkiln.native.drivers import CompilerDriver
from wheelkiln.native.drivers.cuda import CudaDriver
from wheelkiln.native.generate import Generated
from wheelkiln.native.graph import Graph
from wheelkiln.native.sources import Sources
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.choice import Toolchain
from wheelkiln.toolchain.interpreter import Interpreter
from wheelkiln.toolchain.libraries.model import Dependency


class _Found(NamedTuple):
    env: BuildEnv
    settings: Settings
    graph: Graph
    sources: Sources
    generated: Generated
    dependencies: Mapping[str, Dependency]
    toolchain: Toolchain
    drivers: Mapping[str, CompilerDriver]  # by language
    python: Interpreter
    packages: Mapping[str, str]  # each path in the project, and in the wheel


class Build(_Found):
    """What follows from all targets together is worked out once, and not for each of them."""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.generated.folder)

    @property
    def cuda(self) -> CudaDriver | None:
        return driver if isinstance(driver := self.drivers.get("cuda"), CudaDriver) else None

    @cached_property
    def generated_folders(self) -> set[str]:
        paths = map(PurePosixPath, self.generated.paths.values())
        return {str(folder) for path in paths for folder in path.parents}

    @property
    def import_roots(self) -> list[str]:
        roots = (path.removesuffix(place) for path, place in self.packages.items())
        return sorted(set(map(os.path.normpath, roots)))

    @property
    def has_extensions(self) -> bool:
        return self.graph.has_extensions

    @property
    def runs_without_gil(self) -> bool:
        return self.python.is_free_threaded and self.settings[settings.FREE_THREADED]

    @cached_property
    def is_sanitized(self) -> bool:
        flags = (*user_flags(self.settings, self.graph.targets.values()), *self._linkopts())
        words = (*self.toolchain.host.main.command, *(flag.text for flag in flags))
        return any(re.search(r"(?<![\w-])-fsanitize(-coverage)?=", word) for word in words)

    @cached_property
    def has_executable_stack(self) -> bool:
        return any(re.search(r"(^|,|-z)execstack\b", flag.text) for flag in self._linkopts())

    @cached_property
    def strips(self) -> bool:
        if self.settings[settings.STRIP] != "auto":
            return self.settings[settings.STRIP] == "on"
        flags = user_flags(self.settings, self.graph.targets.values())
        wants_debug_info = any(re.match(r"-g(?!0|no-|encode)", flag.text) for flag in flags)
        is_kept_apart = self.settings[settings.DEBUG_ARCHIVE]
        return is_kept_apart or (self.settings[settings.MODE] == "opt" and not wants_debug_info)

    def dependencies_of(self, target: Target) -> dict[str, Dependency]:
        names = self.graph.inherited(target, self.graph.outside_names)
        return {name: self.dependencies[name] for name in names}

    def _linkopts(self) -> Iterator[Located]:
        yield from self.settings[settings.LINKOPTS]
        for target in self.graph.targets.values():
            yield from target.linkopts


def user_flags(resolved: Settings, targets: Iterable[Target]) -> Iterator[Located]:
    for setting in (settings.COPTS, settings.CONLYOPTS, settings.CXXOPTS, settings.CUDA_COPTS):
        yield from resolved[setting]
    if resolved[settings.CUDA_ENABLE] != "off":
        yield from resolved.flags_in(*variables.NVCC_FLAGS)
    for rule in resolved[settings.PER_FILE]:
        yield from rule.copts
    for target in targets:
        yield from (*target.copts, *target.cxxopts)
