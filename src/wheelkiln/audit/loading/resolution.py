"""Loads each binary of a wheel in the model, and says what is unmet and what cannot be known."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln.audit.loading import providers, requirements, system
from wheelkiln.audit.loading.loader import SITE, Absent, Layout, Loaded, Scope, path_of
from wheelkiln.audit.loading.packages import Package
from wheelkiln.binary.demangling import demangled
from wheelkiln.binary.dynamic import Dynamic, Import
from wheelkiln.wheel.layout import module_of
from wheelkiln.wheel.policies import Policy

LIBRARY, SYMBOL, REQUIREMENT = "library", "symbol", "requirement"
SYSTEM, DRIVER, PROVIDED = "the system", "NVIDIA's driver", "provided_libs"
ROCM = "the machine's ROCm"


class Unmet(NamedTuple):
    member: str
    kind: str
    name: str
    reason: str
    is_misplaced: bool = False  # The library is there, but the loader would not take it.
    is_sought: bool = False  # An rpath or the wheel's code looks for it in other packages.


class Resolution:
    """`is_whole` says that `others` are an environment, so what is not among them is missing."""

    def __init__(
        self,
        wheel: Package,
        policy: Policy,
        provided: Sequence[str] = (),
        others: Mapping[str, Package] = {},
        *,
        is_whole: bool = False,
    ) -> None:
        self._wheel, self._policy, self._provided = wheel, policy, provided
        self._others, self._is_whole = others, is_whole
        self._layout = Layout((wheel, *others.values()))
        self.unmet: dict[Unmet, None] = {}
        self.outside: dict[str, str] = {}  # each library from elsewhere, with what brings it
        self.not_at_hand: set[str] = set()  # libraries whose symbols could not be looked up
        self.unchecked: dict[str, None] = {}
        self._required = requirements.required(wheel, others)
        self._not_given = cache(self._requirements_not_given)
        for scope in self._scopes():
            self._judge(scope)

    def _scopes(self) -> Iterator[Scope]:
        """A library that another binary brings in is judged there, with the symbols of both."""
        binaries = self._binaries_of(self._wheel)
        entries = [each for each in binaries if _is_extension(each) or each.binary.is_program]
        asked_for = {name for each in binaries for name in each.binary.needed}
        libraries = sorted(binaries, key=lambda each: posixpath.basename(each.path) in asked_for)
        covered, entered = set[str](), {each.path for each in entries}
        for root in (*entries, *(each for each in libraries if each.path not in entered)):
            if root.path in entered or root.path not in covered:
                loads_first = _nothing if root.binary.is_program else self._loaded_first
                yield (scope := Scope(self._layout, root, loads_first))
                covered.update(each.path for each in scope.loaded)

    def _binaries_of(self, package: Package) -> list[Loaded]:
        return [
            Loaded(package, member, path_of(path), binary)
            for path, member in package.files.items()
            if isinstance(binary := package.binaries.get(member), Dynamic)
        ]

    def _loaded_first(self, name: str) -> Loaded | None:
        if self._policy.provides(name) or providers.DRIVER.fullmatch(name):
            return None
        for package in self._required:
            if isinstance(found := self._loaded_by_import[package.name].get(name), Loaded):
                return found
        own = self._own_libraries.get(name)
        return own if own and self._opens_by_hand(name) else None

    @cached_property
    def _own_libraries(self) -> dict[str, Loaded]:
        binaries = self._binaries_of(self._wheel)
        return {each.binary.soname or posixpath.basename(each.path): each for each in binaries}

    @cached_property
    def _loaded_by_import(self) -> dict[str, dict[str, Loaded | Absent]]:
        return {package.name: self._import(package) for package in self._required}

    def _import(self, package: Package) -> dict[str, Loaded | Absent]:
        """What its extensions bring in, or with none, the libraries that its code opens."""
        shared = [member for member in package.files.values() if re.search(r"\.so($|\.)", member)]
        modules = [m for m in shared if m.endswith(".so") and not re.search(r"/lib[^/.]*\.so", m)]
        for member in modules or (shared if shared and package.loading_code else ()):
            package.binary(member)
        roots = [each for each in self._binaries_of(package) if not modules or _is_extension(each)]
        found: dict[str, Loaded | Absent] = {}
        for root in roots if modules or package.loading_code else ():
            for name, each in Scope(self._layout, root, _nothing).by_name.items():
                if not isinstance(found.get(name), Loaded):
                    found[name] = each
        return found

    def _opens_by_hand(self, library: str) -> bool:
        stem = re.escape(library.removeprefix("lib").partition(".so")[0])
        return bool(re.search(rf"""(lib|["']){stem}["'.]""".encode(), self._wheel.loading_code))

    def _judge(self, scope: Scope) -> None:
        sources = {absent.name: self._source_of(absent) for absent in scope.absent}
        missing = [absent for absent in scope.absent if not sources[absent.name]]
        if missing and scope.root.binary.is_program and scope.root.path.startswith(SITE):
            # It is not on PATH, so the code that starts it may set LD_LIBRARY_PATH.
            names = ", ".join(absent.name for absent in missing)
            self.unchecked[f"whether what starts {scope.root.member} lets it find {names}"] = None
            return
        for absent in missing:
            self._note_missing(absent)
        for asker in (each for each in scope.loaded if each.package is self._wheel):
            for name in asker.binary.needed:
                if isinstance(found := scope.by_name[name], Absent):
                    self.outside.setdefault(name, sources[name])
                elif found.package is not self._wheel:
                    self.outside[name] = str(found.package)
            for name, version in scope.missing_versions(asker):
                reason = f"{name} has no such version"
                self.unmet[Unmet(asker.member, SYMBOL, f"{version} of {name}", reason)] = None
            for symbol in scope.unresolved(asker):
                judge = self._judge_versioned if symbol.version else self._judge_plain
                judge(scope, asker, symbol, sources)

    def _source_of(self, absent: Absent) -> str:
        """What accounts for a library that is not at hand, or nothing."""
        if absent.fault or "/" in (name := absent.name):
            return ""
        if self._policy.provides(name):
            return SYSTEM
        if providers.DRIVER.fullmatch(name):
            return DRIVER
        if providers.is_provided(name, self._provided):
            return PROVIDED
        loaders = (p for p in self._required if name in self._loaded_by_import[p.name])
        for package in chain([absent.asker.package], loaders):
            if found := providers.requirement_for(name, self._not_given(package)):
                return f"the requirement {found.name}"
        return ROCM if providers.is_of_rocm(name) else ""

    def _requirements_not_given(self, package: Package) -> list[Requirement]:
        wanted = [] if self._is_whole else requirements.possible(package, self._wheel)
        return [each for each in wanted if canonicalize_name(each.name) not in self._others]

    def _note_missing(self, absent: Absent) -> None:
        asker, base = absent.asker, posixpath.basename(absent.name)
        namesakes = [m for path, (_, m) in self._layout.files.items() if path.endswith(f"/{base}")]
        if absent.fault:
            reason = absent.fault
        elif namesakes:
            reason = f"no rpath leads to {namesakes[0]}"
        elif self._others:
            reason = "it is in none of the packages given"
        else:
            reason = "it is not in the wheel, and no requirement brings it"
        tops = {path.partition("/")[0] for path in asker.package.files}
        directories = (posixpath.relpath(f, SITE) for f in asker.search_path if f.startswith(SITE))
        is_beside = any(
            directory.partition("/")[0] not in (*tops, ".") for directory in directories
        )
        is_misplaced = bool(absent.fault or namesakes)
        facts = (
            reason,
            is_misplaced,
            not is_misplaced and (is_beside or self._opens_by_hand(base)),
        )
        self.unmet[Unmet(asker.member, LIBRARY, absent.name, *facts)] = None

    def _judge_versioned(
        self, scope: Scope, asker: Loaded, symbol: Import, sources: Mapping[str, str]
    ) -> None:
        if isinstance(scope.by_name.get(symbol.library), Loaded):
            self._note_undefined(asker, symbol, f"{symbol.library} does not define it")
        elif sources.get(symbol.library) not in (SYSTEM, ""):
            self.not_at_hand.add(symbol.library)

    def _judge_plain(
        self, scope: Scope, asker: Loaded, symbol: Import, sources: Mapping[str, str]
    ) -> None:
        in_python = not scope.root.binary.is_program
        of_system = [name for name in sources if sources[name] == SYSTEM]
        is_defined, unknown = system.look_up(symbol.name, of_system, in_python=in_python)
        if is_defined:
            return
        unknown += (name for name in sources if sources[name] != SYSTEM)
        if suspects := [name for name in unknown if providers.may_define(name, symbol.name)]:
            self.not_at_hand.update(name for name in suspects if sources.get(name) != "")
        elif in_python and self._is_made_global(symbol):
            what = f"what {asker.member} takes from libraries opened with RTLD_GLOBAL"
            self.unchecked[what] = None
        else:
            self._note_undefined(asker, symbol, "no library that it loads defines it")

    def _is_made_global(self, symbol: Import) -> bool:
        return any(
            any(symbol.name in each.binary.exports for each in self._binaries_of(package))
            and b"RTLD_GLOBAL" in package.loading_code
            for package in (self._wheel, *self._required)
        )

    def _note_undefined(self, asker: Loaded, symbol: Import, reason: str) -> None:
        name = demangled(symbol.name) + (f"@{symbol.version}" if symbol.version else "")
        self.unmet[Unmet(asker.member, SYMBOL, name, reason)] = None


def _is_extension(loaded: Loaded) -> bool:
    return bool(module_of(loaded.member, loaded.binary.exports))


def _nothing(name: str) -> None:
    return None
