"""Loads a project: wheelkiln.yaml, with pyproject.toml beside it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln.config import matrix, sections, settings, targets, values, yamlfile, yamlnodes
from wheelkiln.config.catalogue import Catalogue, yaml_file
from wheelkiln.config.layers import LAYER, Layer
from wheelkiln.config.pyproject import PYPROJECT, load_pyproject, unpin
from wheelkiln.config.selection import DEFAULT_VARIANT, Selection
from wheelkiln.config.shapes import Field, Integer, LocatedText, Named, Record, Unread
from wheelkiln.config.targets import DeclaredTarget
from wheelkiln.errors import ConfigError, Located, Location, Problems, suggestion
from wheelkiln.patterns import normal

FORMAT = 1
OWN_BACKEND = "wheelkiln.backend"
BUILT_IN_CONDITIONS = ("cuda", "rocm", "tensorrt", *settings.MODES, *settings.CPUS)

_MODULE_NAME = LocatedText("a module name such as fastops._core", r"(?a)(?!\d)\w+(\.(?!\d)\w+)*")
_PLAIN_NAME = LocatedText("made of letters, digits and . _ -", r"(?a)\w[\w.-]*")


class _ProjectRecord(Record):
    def hint(self, unknown_key: str) -> str:
        if unknown_key in (*settings.BY_KEY, *settings.GROUPS, "uses"):
            return "It is a setting: move it under defaults, or under a variant."
        return super().hint(unknown_key)


PROJECT_FILE = _ProjectRecord(
    format=Field(Integer(1), f"The version of this file's format: {FORMAT}."),
    packages=Field(
        values.PATHS, "Package directories or modules. The default is src/NAME or NAME."
    ),
    exclude=Field(values.PATTERNS, "Files of the packages to leave out of the wheel."),
    include=Field(values.PATTERNS, "Files of the packages to ship although git ignores them."),
    libraries=Field(Named(_PLAIN_NAME, targets.LIBRARY), "Code that extensions depend on."),
    extensions=Field(Named(_MODULE_NAME, targets.EXTENSION), "Extension modules, by import name."),
    generate=Field(sections.GENERATE, "Files that a template or a command makes, by their path."),
    version=Field(sections.VERSION, "Where a dynamic version comes from: git, or a file."),
    defaults=Field(LAYER, "Settings for every build, `pip install .` included."),
    variants=Field(Named(_PLAIN_NAME, matrix.VARIANT), "Named sets of settings, one wheel each."),
    sdist=Field(
        Record(
            include=Field(values.PATTERNS, "Files to take although git ignores them."),
            exclude=Field(values.PATTERNS, "Files to leave out."),
        ),
        "What the sdist holds.",
    ),
    contents=Field(sections.CONTENTS, "What `check` wants in each wheel."),
    verify=Field(sections.VERIFY, "What `verify` runs against an installed wheel."),
    pythons=Field(
        sections.PYTHONS, "The Python versions of a release. The default is the running one."
    ),
    release=Field(sections.RELEASE, "Where a release goes."),
    zenodo=Field(
        Unread(), "Keys of .zenodo.json, over those from pyproject.toml and CITATION.cff."
    ),
)


class Project(NamedTuple):
    root: Path
    file: str | None
    pyproject: dict[str, Any]
    catalogue: Catalogue
    targets: tuple[DeclaredTarget, ...]
    variants: Mapping[str, Layer]
    defaults: Layer = Layer()
    packages: tuple[Located, ...] | None = None
    exclude: tuple[Located, ...] = ()
    include: tuple[Located, ...] = ()
    sdist: Mapping[str, tuple[Located, ...]] = {}
    zenodo: yamlnodes.Mapping | None = None
    generate: Mapping[Located, sections.Generator] = {}
    version: sections.VersionSource | None = None
    contents: Mapping[str, tuple[Located, ...]] = {}
    verify: Mapping[str, tuple[str, ...]] = {}
    pythons: tuple[Located, ...] = ()
    release: Mapping[str, Any] = {}
    pinned: Selection | None = None  # in the sdist of one variant

    @property
    def name(self) -> str:
        table = self.pyproject.get("project")
        return str(table.get("name", "")) if isinstance(table, dict) else ""

    @property
    def backend(self) -> str:
        return str(self.build_system.get("build-backend", "setuptools.build_meta:__legacy__"))

    @property
    def build_system(self) -> dict[str, Any]:
        table = self.pyproject.get("build-system")
        return table if isinstance(table, dict) else {}

    def variants_named(self, name: str) -> list[str]:
        """The variant of that name, or all that its matrix makes."""
        if name in self.variants:
            return [name]
        members = [member for member, layer in self.variants.items() if layer.group == name]
        if name and members:
            pinned = [m for m in members if self.pinned and m == self.pinned.variant]
            return pinned or members
        groups = (layer.group for layer in self.variants.values() if layer.group)
        raise ConfigError(
            f"there is no variant {name}.",
            f"{name} is a config: use --config {name}." if name in self.catalogue.names() else "",
            suggestion(name, (*self.variants, *groups), list_all=True),
            at=Location("--variant"),
        )

    def one_variant(self, name: str) -> str:
        first, *others = members = self.variants_named(name)
        if others:
            message = f"{name} is a matrix of {len(members)} variants, and this takes one."
            hint = f"Choose from: {', '.join(members)}."
            raise ConfigError(message, hint, at=Location("--variant"))
        return first

    def selecting(self, asked: Selection) -> Selection:
        """The sdist of one variant builds that variant."""
        if asked.variant and any(layer.group == asked.variant for layer in self.variants.values()):
            asked = asked._replace(variant=self.one_variant(asked.variant))
        if not (pinned := self.pinned):
            return asked
        if asked.variant not in (None, pinned.variant):
            message = f"this is the sdist of {pinned.name}, so it cannot build {asked.variant}."
            hint = "Build from the project's own sdist, or from its repository."
            raise ConfigError(message, hint, at=PYPROJECT)
        return Selection(
            pinned.variant,
            (*pinned.configs, *(name for name in asked.configs if name not in pinned.configs)),
            (*pinned.sets, *(setting for setting in asked.sets if setting not in pinned.sets)),
        )

    def package_paths(self) -> list[str]:
        if self.packages is None:
            return [self._default_package()] if self._default_package() else self._no_package()
        problems = Problems()
        for package in self.packages:
            if not (self.root / package.text).exists():
                problems.add(f"the package {package.text} does not exist.", at=package.location)
        problems.raise_any()
        return [Path(package.text).as_posix() for package in self.packages]

    def declared_packages(self) -> list[str]:
        """Whether or not they exist."""
        named = (
            [self._default_package()] if self.packages is None else [p.text for p in self.packages]
        )
        return [normal(path) for path in named if path]

    def package_places(self) -> dict[str, str]:
        """Each package's path, and its path in the wheel.

        A target acme.demo._c shows that the directory acme in src/acme/demo is a namespace.
        """
        paths = [Path(path) for path in self.package_paths()]
        dotted = (target.name.text.split(".") for target in self.targets)
        tops = {parts[0] for parts in dotted if len(parts) > 1} - {path.name for path in paths}
        places = {}
        for path in paths:
            named = (index for index, part in enumerate(path.parts) if part in tops)
            places[path.as_posix()] = "/".join(path.parts[max(named, default=-1) :])
        return places

    def _default_package(self) -> str:
        module = re.sub(r"[-_.]+", "_", self.name)
        names = (module, module.lower(), self.name.partition(".")[0]) if module else ()
        paths = (
            f"{top}{name}{end}" for end in ("", ".py") for top in ("src/", "") for name in names
        )
        return next((path for path in paths if (self.root / path).exists()), "")

    def _no_package(self) -> list[str]:
        if self.targets and all("." not in target.name.text for target in self.targets):
            return []
        message = f"no package was found for {self.name}, in src/ or beside pyproject.toml."
        hint = "Name it, as in packages: [src/mypackage], or write packages: [] for none."
        raise ConfigError(message, hint, at=Location(self.file or "wheelkiln.yaml"))


def load_project(root: Path) -> Project:
    """A directory with no wheelkiln.yaml is a project that declares nothing."""
    problems = Problems()
    path = yaml_file(root, "wheelkiln")
    fields: dict[str, Any] = {}
    pyproject: dict[str, Any] = {}
    with problems.gathering():
        pyproject = load_pyproject(root)
    with problems.gathering():
        if path:
            document = yamlfile.load(path, path.name, problems)
            _refuse_later_format(document)
            fields = PROJECT_FILE.read(document, path.name)
    fields.pop("format", None)
    if (pinned := unpin(pyproject)) is not None:
        fields |= {"version": None, "pinned": pinned if any(pinned) else None}
    declared = (
        *(DeclaredTarget(name, False, keys) for name, keys in fields.pop("libraries", {}).items()),
        *(DeclaredTarget(name, True, keys) for name, keys in fields.pop("extensions", {}).items()),
    )
    pythons = len(set(values.texts(fields.get("pythons", ()))))
    variants = matrix.expand(fields.pop("variants", {}), pythons, problems)
    project = Project(
        root,
        path.name if path else None,
        pyproject,
        Catalogue(root),
        declared,
        variants or {DEFAULT_VARIANT: Layer()},
        **fields,
    )
    _check_names(project, problems)
    problems.raise_any()
    return project


def _refuse_later_format(document: yamlnodes.Node) -> None:
    entry = document.entries.get("format") if isinstance(document, yamlnodes.Mapping) else None
    stated = entry.value if entry else None
    if isinstance(stated, yamlnodes.Scalar) and re.fullmatch("[2-9]|[1-9][0-9]+", stated.text):
        message = f"this file has format {stated.text}, and this wheelkiln reads format {FORMAT}."
        raise ConfigError(message, "Upgrade wheelkiln.", at=stated.location)


def _check_names(project: Project, problems: Problems) -> None:
    configs = project.catalogue.names()
    for layer in (project.defaults, *project.variants.values()):
        for used in layer.uses:
            if used.text not in configs:
                with problems.gathering():
                    project.catalogue.layers(used.text, used.location)
    known = [*BUILT_IN_CONDITIONS, *configs]
    seen: dict[str, Location] = {}
    for target in project.targets:
        name, location = target.name
        if seen.setdefault(name, location) != location:
            problems.add(f"{name} is also a library, at {seen[name]}.", "Rename one.", at=location)
        for condition in target.conditions():
            if condition.text not in known:
                problems.add(
                    f"{condition.text} is never true of a build.",
                    "A when key is cuda, rocm, tensorrt, a mode, a CPU or a config's name.",
                    suggestion(condition.text, known),
                    at=condition.location,
                )
