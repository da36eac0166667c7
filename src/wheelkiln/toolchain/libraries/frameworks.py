"""What torch, JAX and TensorFlow share: which release a build takes, and where that lies."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelkiln.config import Project, Settings, settings
from wheelkiln.config.pyproject import location_of
from wheelkiln.config.settings import Setting
from wheelkiln.errors import ConfigError, Located, Location
from wheelkiln.toolchain.hosts.compilers import parse_version
from wheelkiln.toolchain.libraries.model import Context

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet


class Stated(NamedTuple):
    """A requirement of the project itself."""

    requirement: "Requirement"
    location: Location | None = (
        None  # None is pyproject.toml, whose lines are sought only to blame.
    )
    extra: str = ""


class Framework(NamedTuple):
    package: str  # the directory in site-packages that has the headers
    distributions: str  # a regular expression for the names that it is installed by
    version: Setting[str]
    files: str  # regular expressions for what a build needs of the wheel
    libraries: str = ""

    def stated(self, project: Project | None, resolved: Settings) -> list[Stated]:
        return [
            each
            for each in (_requirements(project, resolved) if project else ())
            if re.fullmatch(self.distributions, each.requirement.name.lower().replace("_", "-"))
        ]

    def bounds(
        self, project: Project | None, resolved: Settings, python: Mapping[str, str] = {}
    ) -> list[Stated]:
        """Those that hold for everyone who installs this build's wheel."""
        machine = {"platform_machine": resolved.platform.cpu, **python}
        return [
            each
            for each in self.stated(project, resolved)
            if not each.extra and not ((m := each.requirement.marker) and not m.evaluate(machine))
        ]

    def to_install(self, project: Project, resolved: Settings, name: str = "") -> list[str]:
        """For an isolated build, which needs it only if it fetches none."""
        if resolved[self.version]:
            return []
        return [f"{name or self.package}{_joined(self.bounds(project, resolved))}"]

    def home(self, dep: Located, context: Context, distribution: str = "", index: str = "") -> Path:
        """The package's directory, installed or in the cache."""
        if not (asked := context.settings[self.version]):
            try:
                return context.env.package_directory(self.package, dep.location)
            except ConfigError as error:
                (problem,), way = error.problems, f"Or set {self.version.key}, which fetches it."
                raise ConfigError(problem.message, *problem.hints, way, at=dep.location) from None
        from wheelkiln.toolchain.install.pip import Index
        from wheelkiln.toolchain.install.sdkcache import Extract, provide

        extract = Extract(distribution or self.package, self.files, self.libraries)
        wanted, at = self._wanted(asked, context), context.settings.location(self.version)
        platform = context.settings.platform
        release = provide(extract, wanted, Index(index), platform, at, may_fetch=context.may_fetch)
        return release / self.package

    def _wanted(self, asked: str, context: Context) -> "SpecifierSet":
        from packaging.specifiers import SpecifierSet

        is_series = bool(re.fullmatch(r"\d+\.\d+", asked))
        wanted = SpecifierSet(f"=={asked}{'.*' * is_series}")
        bounds = self.bounds(context.project, context.settings, context.env.markers)
        for bound in bounds:
            named = [clause.version.removesuffix(".*") for clause in bound.requirement.specifier]
            members = [*(f"{asked}.{n}" for n in range(100)), *named] if is_series else [asked]
            members += (
                f"{m}+{n.partition('+')[2]}" for m in members[:1] for n in named if "+" in n
            )
            if not any((wanted & bound.requirement.specifier).filter(members, prereleases=True)):
                place = bound.location or location_of(context.env.root, "project", "dependencies")
                raise ConfigError(
                    f"{self.version.key} is {asked}, but {place} requires {bound.requirement}.",
                    "Nobody could install such a wheel. Change one of the two.",
                    at=context.settings.location(self.version),
                )
        return wanted & _joined(bounds)

    def require_toolkit_for(self, cuda: str, dep: Located, context: Context, how: str = "") -> None:
        """`cuda` is the version that it was built with, if any. `how` gets another build of it."""
        major = parse_version(cuda)[:1]
        if major and context.toolkit and major != context.toolkit.version[:1]:
            raise ConfigError(
                f"this {self.package} is built for CUDA {cuda}, "
                f"but the toolkit is {context.toolkit}.",
                f"Set cuda.version to {major[0]}, or leave this pair out of a matrix with"
                " matrix_exclude.",
                f"Or build against a {self.package} for CUDA {context.toolkit.version[0]}{how}.",
                at=dep.location,
            )


def value_in(file: Path, pattern: str) -> str:
    """The first group of `pattern`, from a file that is read and never run."""
    found = re.search(pattern, file.read_text(errors="replace")) if file.is_file() else None
    return found[1] if found else ""


def version_in(file: Path, variable: str, dep: Located) -> str:
    if version := value_in(file, rf"""(?m)^{variable}\b[^=\n]*= *['"](\d[^'"]*)"""):
        return version
    raise ConfigError(f"{file} does not state a version.", "Install it again.", at=dep.location)


def same_minor(name: str, version: str) -> str:
    """A C++ ABI changes with each minor release, and from one snapshot to the next."""
    from packaging.version import Version

    found = Version(version)
    return f"{name}=={found.public if found.is_prerelease else f'{found.major}.{found.minor}.*'}"


def _joined(bounds: Sequence[Stated]) -> "SpecifierSet":
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(",".join(str(bound.requirement.specifier) for bound in bounds))


def _requirements(project: Project, resolved: Settings) -> Iterator[Stated]:
    """What is malformed is reported where the table is read."""
    from packaging.requirements import InvalidRequirement, Requirement

    table = project.pyproject.get("project")
    table = table if isinstance(table, dict) else {}
    extras = table.get("optional-dependencies")
    groups = {"": table.get("dependencies"), **(extras if isinstance(extras, dict) else {})}
    for extra, listed in groups.items():
        for text in listed if isinstance(listed, list) else ():
            try:
                yield Stated(Requirement(str(text)), None, extra)
            except InvalidRequirement:
                continue
    for assignment in resolved.entries[settings.DEPENDENCIES.key].effective:
        yield from (Stated(Requirement(text), assignment.location) for text in assignment.value)
