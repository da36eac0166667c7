"""Tells when a library or symbol that the model did not find may be there in a real process.

The model loads each binary into a new process, beside only the packages at hand. That proves
nothing if other code prepares the process, or if a package that was not given may have the library.
Each cause here is a clause that follows "because".
"""

import posixpath
from collections.abc import Sequence
from functools import cached_property

from packaging.requirements import Requirement

from wheelkiln.audit.loading import providers
from wheelkiln.audit.loading.frameworks import DISTRIBUTIONS
from wheelkiln.audit.loading.loader import (
    AbsentLibrary,
    Installation,
    LoadedBinary,
    Scope,
    list_known_binaries,
)
from wheelkiln.audit.loading.packages import OtherPackages, Package
from wheelkiln.binary.model import Import

_OPENING_FUNCTIONS = ("dlopen", "dlmopen")

_LINKED_BY_OTHERS = "that depends on the program that links or opens it"
_OPENED_FIRST = "the wheel's Python code may open that first"
_PLUG_IN = "the wheel's native code opens libraries itself, and may prepare for it as a plug-in"


class Circumstances:
    """What, outside the model, may decide whether a wheel's binaries load."""

    def __init__(
        self,
        wheel: Package,
        others: OtherPackages,
        installation: Installation,
        scopes: Sequence[Scope],
        unread_requirements: Sequence[Requirement],
    ) -> None:
        """`scopes` are all of the wheel's. `unread_requirements` are installed, but not given."""
        self._wheel = wheel
        self._others = others
        self._installation = installation
        self._scopes = scopes
        self._unread_requirements = unread_requirements

    def explain_unreached(self, scope: Scope, library: AbsentLibrary) -> str | None:
        """Return why an installed library may be found although no rpath leads to it, or None."""
        root = scope.root
        if root.dynamic.is_program:
            return None
        if _is_for_other_programs(root):
            return _LINKED_BY_OTHERS
        if self._wheel.may_open(library.name):
            return _OPENED_FIRST
        earlier = self._find_earlier_loader(scope, library.name)
        if earlier:
            return f"{earlier.member} brings that in, and may be loaded first"
        if self._may_be_plug_in(root):
            return _PLUG_IN
        return None

    def explain_unreached_of_nvidia(self, scope: Scope, library: AbsentLibrary) -> str | None:
        """Return why a library in one of NVIDIA's wheels may be found without an rpath, or None."""
        cause = self.explain_unreached(scope, library)
        if cause or scope.root.dynamic.is_program:
            return cause
        if b"nvidia" in self._wheel.loading_code:
            return _OPENED_FIRST
        # With an rpath into another package, the library means to find what it needs by itself.
        has_rpath = bool(self._installation.list_open_directories(library.needed_by))
        if self._has_only_libraries and not has_rpath:
            return _LINKED_BY_OTHERS
        return self._explain_by_cuda_packages() or self._explain_by_framework(scope, library)

    def explain_missing(self, scope: Scope, library: AbsentLibrary) -> str | None:
        """Return why a library that is in no package at hand may be no fault, or None."""
        root = scope.root
        cause = self._explain_by_requirements(scope, library)
        if cause or root.dynamic.is_program:
            return cause
        cause = self._explain_by_framework(scope, library)
        if cause:
            return cause
        if self._is_opened_by_python(root) and self._has_several_roots:
            return (
                "the wheel neither has nor requires that, but its Python code opens those "
                "binaries itself, and may do without them"
            )
        return None

    def explain_undefined(self, scope: Scope, symbol: Import) -> str | None:
        """Return why a symbol may be defined although nothing in the scope has it, or None."""
        if _is_for_other_programs(scope.root):
            return _LINKED_BY_OTHERS
        is_in_wheel = any(symbol.name in binary.dynamic.exports for binary in self._binaries)
        if is_in_wheel and self._may_be_plug_in(scope.root):
            return _PLUG_IN
        return None

    def _explain_by_requirements(self, scope: Scope, library: AbsentLibrary) -> str | None:
        """Return which unread requirements may put the library where it is sought, if any."""
        directories = self._installation.list_open_directories(library.needed_by)
        if not directories and not _is_for_other_programs(scope.root):
            return None
        if providers.is_of_gpu_stack(library.name):  # Their packages are known by name.
            return self._explain_by_cuda_packages()
        names = {
            requirement.name
            for requirement in self._unread_requirements
            if not providers.is_nvidia_library_wheel(requirement)
        }
        if not names:
            return None
        return f"that may come with a requirement that was not read ({', '.join(sorted(names))})"

    def _explain_by_cuda_packages(self) -> str | None:
        """Return which unread requirement is built on CUDA, and so may install or load its part."""
        for requirement in self._unread_requirements:
            if providers.is_built_on_cuda(requirement):
                return f"the requirement {requirement.name}, which was not read, may bring that in"
        return None

    def _explain_by_framework(self, scope: Scope, library: AbsentLibrary) -> str | None:
        """Return which framework has the library, if the wheel uses one without requiring it."""
        if self._others.is_whole_environment:
            return None
        for framework in DISTRIBUTIONS:
            if (
                framework not in self._others.by_name
                and providers.requirement_for(library.name, [Requirement(framework)])
                and any(name.startswith(f"lib{framework}") for name in scope.libraries)
                and self._wheel.imports(framework)
            ):
                return f"that comes with {framework}, which the wheel imports but does not require"
        return None

    def _find_earlier_loader(self, scope: Scope, name: str) -> LoadedBinary | None:
        """Return another binary that the wheel's Python code loads, and that finds the library."""
        for other in self._scopes:
            library = other.libraries.get(name)
            if other is scope or library is None or not self._is_loaded_by_python(other.root):
                continue
            if isinstance(library, LoadedBinary):
                return other.root
            for requirement in self._wheel.requirements:
                if library.needed_by.searches(providers.list_nvidia_directories(requirement, name)):
                    return other.root
        return None

    def _is_loaded_by_python(self, binary: LoadedBinary) -> bool:
        """Return whether the wheel's Python code imports or opens the binary."""
        if binary.is_extension:
            module, _, _ = posixpath.basename(binary.path).partition(".")
            return self._wheel.imports(module)
        return self._is_opened_by_python(binary)

    def _is_opened_by_python(self, binary: LoadedBinary) -> bool:
        """Return whether the binary is a plain library that the wheel's Python code may open."""
        return binary.is_plain_library and self._wheel.may_open(posixpath.basename(binary.path))

    def _may_be_plug_in(self, root: LoadedBinary) -> bool:
        """Return whether the binary is a plain library that another of the wheel's may open."""
        return root.is_plain_library and bool(self._paths_of_openers - {root.path})

    @cached_property
    def _binaries(self) -> list[LoadedBinary]:
        """All of the wheel's binaries."""
        return list_known_binaries(self._wheel)

    @cached_property
    def _paths_of_openers(self) -> set[str]:
        """The paths of the wheel's binaries that open libraries while they run."""
        return {
            binary.path
            for binary in self._binaries
            if any(symbol.name in _OPENING_FUNCTIONS for symbol in binary.dynamic.imports)
        }

    @cached_property
    def _has_only_libraries(self) -> bool:
        """Whether nothing in the wheel loads its binaries, so that another package must."""
        are_plain = all(binary.is_plain_library for binary in self._binaries)
        return are_plain and not self._wheel.loading_code

    @cached_property
    def _has_several_roots(self) -> bool:
        """Whether the wheel has several binaries that no other links. Copies count as one."""
        return len({scope.root.dynamic.soname or scope.root.path for scope in self._scopes}) > 1


def _is_for_other_programs(root: LoadedBinary) -> bool:
    """Return whether a library is installed outside site-packages, as into the environment's lib.

    Whatever links it there supplies the rpath, and may define symbols for it.
    """
    return root.is_plain_library and not root.is_in_site_packages
