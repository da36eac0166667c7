"""Loads each binary of a wheel in the model, and says what is unmet and what cannot be known."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln.audit.loading import providers, requirements, system
from wheelkiln.audit.loading.circumstances import Circumstances
from wheelkiln.audit.loading.doubts import Doubt
from wheelkiln.audit.loading.loader import (
    SITE_PACKAGES,
    AbsentLibrary,
    Installation,
    LoadedBinary,
    Scope,
    list_known_binaries,
)
from wheelkiln.audit.loading.packages import OtherPackages, Package
from wheelkiln.audit.loading.preloading import PreloadedLibraries
from wheelkiln.binary import stringabi
from wheelkiln.binary.demangling import demangled
from wheelkiln.binary.model import Import
from wheelkiln.wheel.policies import Policy

# The kinds of need.
LIBRARY = "library"
SYMBOL = "symbol"
REQUIREMENT = "requirement"
RELEASE = "release"  # of a framework, without which a launcher refuses to load its binary

# What can provide a library apart from a package, in the words that `needs` prints.
SYSTEM = "the system"
DRIVER = "NVIDIA's driver"
PROVIDED_LIBS = "provided_libs"
ROCM = "the machine's ROCm"
UNKNOWN = "an unknown source"  # A doubt says why it cannot be known whether anything does.

# What provides each library, by the library's name. None means that nothing does.
Providers = Mapping[str, str | None]


class UnmetNeed(NamedTuple):
    """A library, symbol or requirement that a member of the wheel needs and would not get."""

    member: str
    kind: str  # LIBRARY, SYMBOL, REQUIREMENT or RELEASE
    name: str
    reason: str  # It follows "but" in a sentence.
    is_misplaced: bool = False  # The library is there, but the loader would not take it.
    is_sought_elsewhere: bool = False  # An rpath or the wheel's code looks in other packages.


class Resolution(NamedTuple):
    """What loading all of a wheel's binaries has shown."""

    unmet: list[UnmetNeed]
    external_libraries: Providers  # those that the wheel needs and does not hold
    unread_libraries: set[str]  # Their symbols could not be looked up.
    doubts: list[Doubt]
    not_checked: list[str]  # other things that cannot be known, in words


def resolve_binaries(
    wheel: Package, policy: Policy, provided_libs: Sequence[str], others: OtherPackages
) -> Resolution:
    """Load every binary of the wheel in the model, with `others` installed beside it.

    `policy` lists the libraries of the system, and `provided_libs` has patterns for further ones
    that the user's machine is known to have.
    """
    return _Resolver(wheel, policy, provided_libs, others).resolve()


class _Resolver:
    """Loads the binaries of one wheel, and collects what goes wrong."""

    def __init__(
        self, wheel: Package, policy: Policy, provided_libs: Sequence[str], others: OtherPackages
    ) -> None:
        self._wheel = wheel
        self._policy = policy
        self._provided_libs = provided_libs
        self._others = others
        self._installation = Installation([wheel, *others.by_name.values()])
        self._required_packages = requirements.find_required_packages(wheel, others)
        self._preloaded = PreloadedLibraries(
            self._installation, wheel, self._required_packages, policy
        )
        self._assumed_requirements: dict[Package, list[Requirement]] = {}
        self._other_abis: dict[str, stringabi.OtherAbi] = {}  # by the library's path

        self._scopes = list(self._load_scopes())
        self._circumstances = Circumstances(
            wheel, others, self._installation, self._scopes, self._list_unread_requirements()
        )

        self._unmet: list[UnmetNeed] = []
        self._doubts: list[Doubt] = []
        self._external_libraries: dict[str, str | None] = {}
        self._unread_libraries: set[str] = set()
        self._not_checked: list[str] = []

    def resolve(self) -> Resolution:
        """Load and check every binary, and return each result once."""
        for scope in self._scopes:
            self._check_scope(scope)
        return Resolution(
            unmet=list(dict.fromkeys(self._unmet)),
            external_libraries=self._external_libraries,
            doubts=self._doubts,
            unread_libraries=self._unread_libraries,
            not_checked=list(dict.fromkeys(self._not_checked)),
        )

    def _load_scopes(self) -> Iterator[Scope]:
        """Load each extension and program, and then each library that none of them brought in.

        A library that another binary brings in is checked there, with the symbols of both.
        """
        entry_points = []
        libraries = []
        needed_names: set[str] = set()
        for binary in list_known_binaries(self._wheel):
            needed_names.update(binary.dynamic.needed)
            if binary.is_plain_library:
                libraries.append(binary)
            else:
                entry_points.append(binary)
        # Those that nothing needs go first, since they may bring the others in.
        libraries.sort(key=lambda library: posixpath.basename(library.path) in needed_names)

        entry_paths = {binary.path for binary in entry_points}
        loaded_paths: set[str] = set()
        for root in entry_points + libraries:
            if root.path in loaded_paths and root.path not in entry_paths:
                continue
            # A program is a process of its own, in which no Python code has run.
            preloaded = None if root.dynamic.is_program else self._preloaded
            scope = Scope(self._installation, root, preloaded)
            yield scope
            loaded_paths.update(binary.path for binary in scope.binaries)

    def _check_scope(self, scope: Scope) -> None:
        """Record the libraries, versions and symbols that loading one binary would not get."""
        provider_of: dict[str, str | None] = {}
        missing = []
        for library in scope.absent_libraries:
            provider_of[library.name] = self._find_provider(scope, library)
            if provider_of[library.name] is None:
                missing.append(library)

        root = scope.root
        if missing and root.dynamic.is_program and root.is_in_site_packages:
            # The program is not on PATH, so the code that starts it may set LD_LIBRARY_PATH.
            names = ", ".join(library.name for library in missing)
            self._not_checked.append(f"whether what starts {root.member} lets it find {names}")
            return

        for library in missing:
            need = self._explain_missing_library(library)
            cause = self._explain_doubt(scope, library)
            if cause:
                has_no_source = not need.is_sought_elsewhere
                self._doubts.append(Doubt(need.member, LIBRARY, need.name, cause, has_no_source))
                provider_of[library.name] = UNKNOWN
            else:
                self._unmet.append(need)
        for binary in scope.binaries:
            if binary.package is self._wheel:
                self._record_external_libraries(scope, binary, provider_of)
                self._check_symbols(scope, binary, provider_of)

    def _find_provider(self, scope: Scope, library: AbsentLibrary) -> str | None:
        """Return what gives users a library that the model did not find, or None if nothing does.

        The result is a phrase such as "the system" or "the requirement torch".
        """
        name = library.name
        if library.fault or "/" in name:
            return None
        if self._policy.provides(name):
            return SYSTEM
        if providers.DRIVER.fullmatch(name):
            return DRIVER
        if providers.is_provided(name, self._provided_libs):
            return PROVIDED_LIBS
        requirement = self._find_providing_requirement(scope, library)
        if requirement:
            return f"the requirement {requirement.name}"
        if providers.is_of_rocm(name):
            return ROCM
        return None

    def _find_providing_requirement(
        self, scope: Scope, library: AbsentLibrary
    ) -> Requirement | None:
        """Return a requirement that would install the library and let it be found, or None.

        It is one of the package that needs the library, or of a required package that does too.
        """
        binary = library.needed_by
        in_python = not scope.root.dynamic.is_program
        candidates = self._list_installing_requirements(library)
        for requirement in candidates:
            # What is loaded for another package's binary is that package's business.
            if binary.package is not self._wheel:
                return requirement
            if in_python and providers.loads_on_import(requirement):
                return requirement
            if binary.searches(providers.list_nvidia_directories(requirement, library.name)):
                return requirement

        if in_python:
            for package in self._preloaded.find_packages_that_need(library.name):
                its_requirements = self._list_assumed_requirements(package)
                preloading = providers.requirement_for(library.name, its_requirements)
                if preloading:
                    return preloading

        for requirement in candidates:
            if self._assume_reachable(requirement, library, in_python=in_python):
                return requirement
        return None

    def _assume_reachable(
        self, requirement: Requirement, library: AbsentLibrary, *, in_python: bool
    ) -> bool:
        """Return whether an unread requirement's library may be found, and note the assumption."""
        binary = library.needed_by
        if in_python and self._wheel.opens_by_hand(library.name):
            return True
        if providers.list_nvidia_directories(requirement, library.name):
            return False
        if self._installation.list_open_directories(binary):
            self._not_checked.append(
                f"whether {requirement.name} has {library.name} where an rpath leads"
            )
            return True
        if in_python:
            cause = f"no rpath leads to {requirement.name}, which was not read and may not load it"
            self._doubts.append(Doubt(binary.member, LIBRARY, library.name, cause))
        return in_python

    def _list_installing_requirements(self, library: AbsentLibrary) -> list[Requirement]:
        """Return the unread requirements whose names say that they install the library."""
        assumed = self._list_assumed_requirements(library.needed_by.package)
        return providers.list_requirements_for(library.name, assumed)

    def _list_unread_requirements(self) -> list[Requirement]:
        """Return what the wheel and its required packages always require, and was not given."""
        unread = []
        for package in (self._wheel, *self._required_packages):
            unread += self._list_assumed_requirements(package)
        return [requirement for requirement in unread if not providers.is_of_extra(requirement)]

    def _list_assumed_requirements(self, package: Package) -> list[Requirement]:
        """Return the package's requirements that were not given, and are assumed to be installed.

        In a whole environment nothing is assumed: what is not there is missing.
        """
        if self._others.is_whole_environment:
            return []
        if package not in self._assumed_requirements:
            self._assumed_requirements[package] = [
                requirement
                for requirement in requirements.list_possible_requirements(package, self._wheel)
                if canonicalize_name(requirement.name) not in self._others.by_name
            ]
        return self._assumed_requirements[package]

    def _explain_missing_library(self, library: AbsentLibrary) -> UnmetNeed:
        """Return the unmet need for a library that nothing provides, with the reason."""
        file_name = posixpath.basename(library.name)
        namesake = self._installation.find_member_named(file_name)
        required_place = self._describe_required_place(library)
        if library.fault:
            reason = library.fault
        elif namesake or required_place:
            reason = f"no rpath leads to {namesake or required_place}"
        elif self._others.by_name:
            reason = "it is in none of the packages given"
        else:
            reason = "it is not in the wheel, and no requirement brings it"

        need = UnmetNeed(library.needed_by.member, LIBRARY, library.name, reason)
        if library.fault or namesake or required_place:
            return need._replace(is_misplaced=True)
        if _searches_other_packages(library.needed_by) or self._wheel.opens_by_hand(file_name):
            return need._replace(is_sought_elsewhere=True)
        return need

    def _describe_required_place(self, library: AbsentLibrary) -> str | None:
        """Return where an unread requirement installs the library, or None if none does."""
        for requirement in self._list_installing_requirements(library):
            directories = providers.list_nvidia_directories(requirement, library.name)
            if directories:
                return f"{' or '.join(directories)}, where {requirement.name} installs it"
            return f"where {requirement.name} installs it"
        return None

    def _explain_doubt(self, scope: Scope, library: AbsentLibrary) -> str | None:
        """Return why it cannot be known that a library which nothing provides is a fault."""
        if library.fault or "/" in library.name:
            return None
        if self._list_installing_requirements(library):
            return self._circumstances.explain_unreached_of_nvidia(scope, library)
        if self._installation.find_member_named(library.name):
            return self._circumstances.explain_unreached(scope, library)
        return self._circumstances.explain_missing(scope, library)

    def _record_external_libraries(
        self, scope: Scope, binary: LoadedBinary, provider_of: Providers
    ) -> None:
        """Record each library that the binary takes from outside the wheel, with its provider."""
        for name in binary.dynamic.needed:
            library = scope.libraries[name]
            if isinstance(library, AbsentLibrary):
                self._external_libraries.setdefault(name, provider_of[name])
            elif library.package is not self._wheel:
                self._external_libraries[name] = str(library.package)

    def _check_symbols(self, scope: Scope, binary: LoadedBinary, provider_of: Providers) -> None:
        """Record the symbol versions and the symbols that the binary would not get."""
        for library, version in scope.find_missing_versions(binary):
            reason = f"{library} has no such version"
            self._unmet.append(UnmetNeed(binary.member, SYMBOL, f"{version} of {library}", reason))
        for symbol in scope.find_unresolved_symbols(binary):
            if symbol.version:
                self._check_versioned_symbol(scope, binary, symbol, provider_of)
            else:
                self._check_unversioned_symbol(scope, binary, symbol, provider_of)

    def _check_versioned_symbol(
        self, scope: Scope, binary: LoadedBinary, symbol: Import, provider_of: Providers
    ) -> None:
        """Record an unresolved symbol that names its library, as undefined or as unknown."""
        if isinstance(scope.libraries.get(symbol.library), LoadedBinary):
            self._record_undefined(scope, binary, symbol, f"{symbol.library} does not define it")
            return
        # A system library's versions are held against the tag, and a missing one is reported.
        is_missing = symbol.library in provider_of and provider_of[symbol.library] is None
        if not is_missing and provider_of.get(symbol.library) != SYSTEM:
            self._unread_libraries.add(symbol.library)

    def _check_unversioned_symbol(
        self, scope: Scope, binary: LoadedBinary, symbol: Import, provider_of: Providers
    ) -> None:
        """Record an unresolved symbol that names no library, unless the system defines it.

        It is undefined only if no library that could not be read might have it.
        """
        in_python = not scope.root.dynamic.is_program
        system_libraries = [name for name in provider_of if provider_of[name] == SYSTEM]
        lookup = system.look_up_symbol(symbol.name, system_libraries, in_python=in_python)
        if lookup.is_defined:
            return

        unread = [name for name in provider_of if provider_of[name] != SYSTEM]
        unread += lookup.unavailable_libraries
        candidates = [name for name in unread if providers.may_define(name, symbol.name)]
        cause = self._circumstances.explain_undefined(scope, symbol)
        if candidates and not self._explain_string_abi(scope, symbol):
            # A library that nothing provides has been reported as missing already.
            missing = {name for name in provider_of if provider_of[name] is None}
            self._unread_libraries.update(set(candidates) - missing)
        elif cause:
            self._doubts.append(
                Doubt(binary.member, SYMBOL, symbol.name, cause, has_no_source=True)
            )
        elif in_python and self._may_be_loaded_globally(symbol):
            self._not_checked.append(
                f"what {binary.member} takes from libraries opened with RTLD_GLOBAL"
            )
        else:
            self._record_undefined(scope, binary, symbol, "no library that it loads defines it")

    def _may_be_loaded_globally(self, symbol: Import) -> bool:
        """Return whether a package both exports the symbol and opens libraries with RTLD_GLOBAL."""
        for package in (self._wheel, *self._required_packages):
            binaries = list_known_binaries(package)
            is_exported = any(symbol.name in binary.dynamic.exports for binary in binaries)
            if is_exported and b"RTLD_GLOBAL" in package.loading_code:
                return True
        return False

    def _record_undefined(
        self, scope: Scope, binary: LoadedBinary, symbol: Import, reason: str
    ) -> None:
        """Record that the binary would not get a symbol, under its readable name.

        `reason` is given unless the cause is the string ABI.
        """
        reason = self._explain_string_abi(scope, symbol) or reason
        name = demangled(symbol.name)
        if symbol.version:
            name += f"@{symbol.version}"
        self._unmet.append(UnmetNeed(binary.member, SYMBOL, name, reason))

    def _explain_string_abi(self, scope: Scope, symbol: Import) -> str | None:
        """Return which library has an unresolved symbol in the other string ABI, if any does."""
        for library in scope.binaries:
            if library.path not in self._other_abis:
                self._other_abis[library.path] = stringabi.OtherAbi(library.dynamic.exports)
            abi = self._other_abis[library.path].defining(symbol.name)
            if abi:
                return (
                    f"{library.member} has it for {stringabi.MACRO}={abi}, and this code was"
                    f" compiled with {stringabi.opposite(abi)}"
                )
        return None


def _searches_other_packages(binary: LoadedBinary) -> bool:
    """Return whether an rpath of the binary leads into another package's part of site-packages."""
    own_directories = {path.partition("/")[0] for path in binary.package.files}
    own_directories.add(".")
    for directory in binary.search_path:
        if directory.startswith(SITE_PACKAGES):
            top_directory = posixpath.relpath(directory, SITE_PACKAGES).partition("/")[0]
            if top_directory not in own_directories:
                return True
    return False
