"""Everything that the commands of one build follow from, found and checked."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from wheelkiln.config import Settings, Target, settings, variables
from wheelkiln.config.targets import split_library_name
from wheelkiln.errors import Located
from wheelkiln.planner import shipping
from wheelkiln.planner.drivers import CompilerDriver
from wheelkiln.planner.drivers.cuda import CudaDriver
from wheelkiln.planner.generate import Generated
from wheelkiln.planner.graph import Graph
from wheelkiln.planner.plan import Subproject
from wheelkiln.planner.prebuilt import Library, Vendored
from wheelkiln.planner.sources import Sources
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.choice import Toolchain
from wheelkiln.toolchain.libraries.model import Dependency
from wheelkiln.toolchain.python.interpreter import Interpreter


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
    vendored: Mapping[str, Vendored]  # by target
    written: Mapping[str, str] = {}  # the text of the sources that wheelkiln adds, by path


class Build(_Found):
    """What follows from all targets together is worked out once, and not for each of them."""

    @property
    def directory(self) -> str:
        return os.path.dirname(self.generated.directory)

    @property
    def cuda(self) -> CudaDriver | None:
        return driver if isinstance(driver := self.drivers.get("cuda"), CudaDriver) else None

    @cached_property
    def generated_directories(self) -> set[str]:
        paths = map(PurePosixPath, self.generated.paths.values())
        return {str(directory) for path in paths for directory in path.parents}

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

    @cached_property
    def shipped(self) -> dict[str, shipping.Shipped]:
        """The vendored shared libraries, by soname."""
        provided = self.settings[settings.PROVIDED_LIBS]
        placed = (
            shipping.place(library, owner, self.directory_in_wheel(owner), self.directory, provided)
            for owner in map(self.graph.targets.__getitem__, self.vendored)
            for library in self.vendored[owner.name].libraries
            if not library.is_archive
        )
        return shipping.by_soname(self.env.root, placed)

    def dependencies_of(self, target: Target) -> dict[str, Dependency]:
        names = self.graph.inherited(target, self.graph.outside_names)
        outside = {name: self.dependencies[name] for name in names}
        # The headers that CMake installs come first, so that they win over the machine's.
        installed = (name for name in self.vendored_names(target) if self.graph.targets[name].cmake)
        return {f"cmake {name}": self._installed_headers(name) for name in installed} | outside

    def vendored_names(self, target: Target) -> list[str]:
        return self.graph.inherited(target, _name_if_vendored) if self.vendored else []

    def vendored_libraries(self, target: Target) -> Iterator[tuple[Target, Library]]:
        """Nearest first, each with the target that names it."""
        for name in self.vendored_names(target):
            yield from ((self.graph.targets[name], each) for each in self.vendored[name].libraries)

    def whole_archives(self, target: Target) -> list[str]:
        """All of a shared library's own archives goes into it: its users may call any part."""
        own = self.vendored.get(target.name, Vendored()).libraries if target.shared else ()
        return [library.path for library in own if library.is_archive]

    def cmake_directory(self, name: str) -> str:
        return f"{self.directory}/cmake/{name}"

    def directory_in_wheel(self, target: Target) -> str:
        if target.is_extension:
            return "/".join(target.name.split(".")[:-1])
        packages = [p for p in self.packages.values() if not p.endswith(".py")]
        return "/".join(split_library_name(target.name)[0] or packages[:1])

    def with_installed(self, installed: Mapping[str, Vendored]) -> "Build":
        joined = {
            name: added._replace(libraries=self.vendored[name].libraries + added.libraries)
            for name, added in installed.items()
        }
        return self._replace(vendored={**self.vendored, **joined})

    def _installed_headers(self, name: str) -> Dependency:
        prefix = Subproject.prefix_in(self.cmake_directory(name))
        return Dependency(includes=(f"{prefix}/include", *self.vendored[name].includes))

    def _linkopts(self) -> Iterator[Located]:
        yield from self.settings[settings.LINKOPTS]
        for target in self.graph.targets.values():
            yield from target.linkopts


def _name_if_vendored(target: Target) -> list[str]:
    return [target.name] if target.is_vendored else []


def user_flags(resolved: Settings, targets: Iterable[Target]) -> Iterator[Located]:
    for setting in (settings.COPTS, settings.CONLYOPTS, settings.CXXOPTS, settings.CUDA_COPTS):
        yield from resolved[setting]
    if resolved[settings.CUDA_ENABLE] != "off":
        yield from resolved.flags_in(*variables.NVCC_FLAGS)
    if resolved[settings.ROCM_ENABLE] != "off":
        yield from resolved[settings.ROCM_COPTS]
    for rule in resolved[settings.PER_FILE]:
        yield from rule.copts
    for target in targets:
        yield from (*target.copts, *target.cxxopts)
