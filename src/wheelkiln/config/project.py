"""Loads a project: wheelkiln.yaml, with pyproject.toml beside it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln.config import (
    conditions,
    filters,
    matrix,
    sections,
    settings,
    targets,
    values,
    yamlfile,
    yamlnodes,
)
from wheelkiln.config.catalogue import Catalogue, yaml_file
from wheelkiln.config.layers import DEFAULTS, Layer
from wheelkiln.config.pyproject import load_pyproject, unpin_sdist
from wheelkiln.config.selection import DEFAULT_VARIANT, Selection
from wheelkiln.config.shapes import Field, Integer, Named, Record, Unread, located_text
from wheelkiln.config.targets import DeclaredTarget
from wheelkiln.errors import ConfigError, Located, Location, Problems, suggestion
from wheelkiln.patterns import normal

FORMAT = 1
OWN_BACKEND = "wheelkiln.backend"

_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"  # as PEP 517 has it
_LATER_FORMAT = "[2-9]|[1-9][0-9]+"  # any number above FORMAT
_MODULE_NAME = located_text("a module name such as fastops._core", r"(?a)(?!\d)\w+(\.(?!\d)\w+)*")
_DISTRIBUTION_NAME = located_text(
    "a project's name such as fast-ops", r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?"
)
_PLAIN_NAME = located_text("made of letters, digits and . _ -", r"(?a)\w[\w.-]*")


class _ProjectRecord(Record):
    """This shape is the top level of wheelkiln.yaml."""

    def hint_for(self, unknown_key: str) -> str:
        """Return a hint for a key that does not belong at the top, which is often a setting."""
        if unknown_key in (*settings.BY_KEY, *settings.GROUPS, "uses"):
            return "It is a setting: move it under defaults, or under a variant."
        return super().hint_for(unknown_key)


PROJECT_FILE = _ProjectRecord(
    format=Field(Integer(1), f"The version of this file's format: {FORMAT}."),
    name=Field(
        _DISTRIBUTION_NAME,
        "The project's name, if another backend works it out and `[project]` does not state it.",
    ),
    packages=Field(
        values.PATHS, "Package directories or modules. The default is src/NAME or NAME."
    ),
    files=Field(
        sections.FILES,
        "Files and directories that lie elsewhere in the project, by their path in the wheel.",
    ),
    exclude=Field(filters.PATTERNS, "Files of the packages to leave out of the wheel."),
    include=Field(filters.PATTERNS, "Files of the packages to ship although git ignores them."),
    libraries=Field(Named(_PLAIN_NAME, targets.LIBRARY), "Code that extensions depend on."),
    extensions=Field(Named(_MODULE_NAME, targets.EXTENSION), "Extension modules, by import name."),
    generate=Field(
        sections.GENERATE,
        "Files that a template or a command makes, by their path. A directory's ends in /.",
    ),
    version=Field(sections.VERSION, "Where a dynamic version comes from: git, or a file."),
    defaults=Field(DEFAULTS, "Settings for every build, `pip install .` included."),
    variants=Field(Named(_PLAIN_NAME, matrix.VARIANT), "Named sets of settings, one wheel each."),
    sdist=Field(
        Record(
            include=Field(filters.PATTERNS, "Files to take although git ignores them."),
            exclude=Field(filters.PATTERNS, "Files to leave out."),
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
    """A project holds all that its two files declare, before any build is selected.

    From `defaults` to `release`, each field is the key of that name in wheelkiln.yaml.
    """

    root: Path
    file: str | None  # wheelkiln.yaml or wheelkiln.yml, if it has one
    pyproject: dict[str, Any]
    catalogue: Catalogue
    targets: tuple[DeclaredTarget, ...]  # the libraries, and then the extensions
    variants: Mapping[str, Layer]  # with each matrix expanded
    defaults: Layer = Layer()
    packages: tuple[Located, ...] | None = None
    files: Mapping[Located, Located] = {}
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
    # This is the key `name`, or else what setup.py or setup.cfg says. It is None beside [project].
    backends_name: Located | None = None

    @property
    def exists(self) -> bool:
        """Whether its directory has a file that a backend could build from."""
        return bool(self.pyproject) or (self.root / "setup.py").is_file()

    @property
    def name(self) -> str:
        """Return its name, which is empty if only a build could tell it."""
        if self.backends_name:
            return self.backends_name.text
        return str(self._pyproject_table("project").get("name", ""))

    def require_name(self) -> None:
        """Raise ConfigError if it has no name, since no file could then be known as its own."""
        if not self.name:
            raise ConfigError(
                "the project's name is not written out in pyproject.toml, setup.py or setup.cfg.",
                "Add it at the top of this file, as in: name: fast-ops",
                at=Location(self.file or "wheelkiln.yaml"),
            )

    @property
    def static_version(self) -> str:
        """Return the version in pyproject.toml's [project] table, which is empty if it has none."""
        return str(self._pyproject_table("project").get("version", ""))

    @property
    def backend(self) -> str:
        """Return the build backend that pyproject.toml names, or setuptools if it names none."""
        return str(self.build_system.get("build-backend", _DEFAULT_BACKEND))

    @property
    def build_system(self) -> dict[str, Any]:
        """Return pyproject.toml's [build-system] table, which is empty if it is missing."""
        return self._pyproject_table("build-system")

    def _pyproject_table(self, name: str) -> dict[str, Any]:
        """Return a table of pyproject.toml. One that is missing, or no table, counts as empty."""
        table = self.pyproject.get(name)
        return table if isinstance(table, dict) else {}

    @property
    def selectable(self) -> dict[str, Layer]:
        """Return all that one --variant can name: the variants, and one wheel's members."""
        layers = dict(self.variants)
        for variant in self.variants.values():
            layers.update(variant.members)
        return layers

    def variants_named(self, name: str) -> list[str]:
        """Return the variants that `--variant NAME` means: that one, or all that its matrix makes.

        Raise ConfigError if there is neither.
        """
        if name in self.selectable:
            return [name]
        members = self._members_of_matrix(name)
        if not members:
            raise self._unknown_variant_error(name)
        # In the sdist of one variant, the name of its matrix stands for that variant.
        if self.pinned and self.pinned.variant in members:
            return [self.pinned.variant]
        return members

    def _members_of_matrix(self, name: str) -> list[str]:
        """Return the variants that the matrix of this name makes. An unknown name has none."""
        if not name:  # An ordinary variant has an empty group.
            return []
        return [variant for variant, layer in self.variants.items() if layer.group == name]

    def _unknown_variant_error(self, name: str) -> ConfigError:
        """Return the error for a --variant that names nothing, with the names to choose from."""
        hints = []
        if name in self.catalogue.names():
            hints.append(f"{name} is a config: use --config {name}.")
        matrices = [layer.group for layer in self.variants.values() if layer.group]
        hints.append(suggestion(name, [*self.selectable, *matrices], list_all=True))
        return ConfigError(f"there is no variant {name}.", *hints, at=Location("--variant"))

    def one_variant(self, name: str) -> str:
        """Return the one variant that a name means. Raise ConfigError for a matrix of several."""
        variants = self.variants_named(name)
        if len(variants) > 1:
            message = f"{name} is a matrix of {len(variants)} variants, and this takes one."
            hint = f"Choose from: {', '.join(variants)}."
            raise ConfigError(message, hint, at=Location("--variant"))
        return variants[0]

    def selecting(self, asked: Selection) -> Selection:
        """Return the selection to build when the user asks for this one.

        The name of a matrix becomes that of its only variant. The sdist of one variant builds that
        variant by default, with its configs and settings before those that were asked for.
        """
        if asked.variant and self._members_of_matrix(asked.variant):
            asked = asked._replace(variant=self.one_variant(asked.variant))
        pinned = self.pinned
        if pinned is None:
            return asked
        more_configs = [name for name in asked.configs if name not in pinned.configs]
        more_sets = [argument for argument in asked.sets if argument not in pinned.sets]
        return Selection(
            asked.variant or pinned.variant,
            (*pinned.configs, *more_configs),
            (*pinned.sets, *more_sets),
        )

    def package_paths(self) -> list[str]:
        """Return the paths of the packages and modules to ship, relative to the root.

        They are those of `packages`, or else the one named like the project. Raise ConfigError if
        one is missing.
        """
        if self.packages is None:
            return self._default_package_paths()
        problems = Problems()
        for package in self.packages:
            path = self.root / package.text
            if not path.exists():
                problems.add(f"the package {package.text} does not exist.", at=package.location)
            elif path.is_file() and path.suffix != ".py":
                problems.add(
                    f"packages: {package.text} is not a package or module.",
                    "Name a directory or a .py file, and list any other file under files.",
                    at=package.location,
                )
        problems.raise_any()
        return [Path(package.text).as_posix() for package in self.packages]

    def _default_package_paths(self) -> list[str]:
        """Return the package named like the project, or raise ConfigError if one is needed."""
        package = self._find_default_package()
        if package:
            return [package]
        # Extensions whose names have no dot lie at the top of the wheel, in no package.
        has_dotted_target = any("." in target.name.text for target in self.targets)
        if self.files or (self.targets and not has_dotted_target):
            return []
        message = f"no package was found for {self.name}, in src/ or beside pyproject.toml."
        hint = "Name it, as in packages: [src/mypackage], or write packages: [] for none."
        raise ConfigError(message, hint, at=Location(self.file or "wheelkiln.yaml"))

    def _find_default_package(self) -> str | None:
        """Return the path of the package or module named like the project, in src/ or the root."""
        if not self.name:
            return None
        module = re.sub(r"[-_.]+", "_", self.name)
        namespace, _, _ = self.name.partition(".")  # The project acme.demo may lie in acme/.
        for suffix in ("", ".py"):
            for parent in ("src/", ""):
                for name in (module, module.lower(), namespace):
                    path = f"{parent}{name}{suffix}"
                    if (self.root / path).exists():
                        return path
        return None

    def declared_packages(self) -> list[str]:
        """Return the paths of the packages and `files` to ship, whether or not they exist."""
        if self.packages is not None:
            paths = [package.text for package in self.packages]
        else:
            package = self._find_default_package()
            paths = [package] if package else []
        paths += [path.text for path in self.files.values()]
        return [normal(path) for path in paths]

    def package_places(self) -> dict[str, str]:
        """Return where each package and entry of `files` goes, by its path in the project.

        A package usually keeps its last part, as demo for src/demo. But a target acme.demo._c shows
        that acme in src/acme/demo is a namespace, so that package goes to acme/demo.
        """
        paths = [Path(path) for path in self.package_paths()]
        package_names = {path.name for path in paths}
        namespaces = set()
        for target in self.targets:
            top_level, dot, _ = target.name.text.partition(".")
            if dot and top_level not in package_names:
                namespaces.add(top_level)
        places = {path.as_posix(): _path_in_wheel(path, namespaces) for path in paths}
        self._add_places_of_files(places)
        return places

    def _add_places_of_files(self, places: dict[str, str]) -> None:
        """Add the entries of `files` to the packages' places. Raise ConfigError for a bad one."""
        problems = Problems()
        for place, written in self.files.items():
            path = normal(written.text)
            if path == ".":
                message = "files cannot take the whole project."
                problems.add(message, "Name a file or a directory in it.", at=written.location)
            elif path in places:
                message = f"{path} goes to {places[path]} already, and can have only one place."
                problems.add(message, "Remove one of the two.", at=written.location)
            elif not (self.root / path).exists() and not self.is_generated(path):
                hint = "Write the path in the wheel first, and then the path in the project."
                problems.add(f"{written.text} does not exist.", hint, at=written.location)
            elif place.text.endswith("/") and (self.root / path).is_file():
                hint = f"Write {place.text}{Path(path).name} for its place."
                problems.add(f"{path} is a file, and no directory.", hint, at=written.location)
            places.setdefault(path, normal(place.text))
        problems.raise_any()

    @property
    def generated_directories(self) -> list[str]:
        """Return the entries of `generate` that are directories, without their last slash."""
        return [normal(name.text) for name in self.generate if name.text.endswith("/")]

    def is_generated(self, path: str) -> bool:
        """Return whether a path is an entry of `generate`, or lies in a generated directory."""
        if any(path == normal(name.text) for name in self.generate):
            return True
        return any(path.startswith(f"{directory}/") for directory in self.generated_directories)

    def target_conditions(self) -> list[conditions.Condition]:
        """Return the keys of `when` in all of its targets."""
        return [condition for target in self.targets for condition in target.conditions()]


def _path_in_wheel(package: Path, namespaces: set[str]) -> str:
    """Return a package's path from the last namespace in it onwards, or else just its name."""
    start = -1
    for index, part in enumerate(package.parts):
        if part in namespaces:
            start = index
    return "/".join(package.parts[start:])


def load_project(root: Path) -> Project:
    """Read the project in a directory, or raise ConfigError with the problems of both its files.

    A directory with no wheelkiln.yaml is a project that declares nothing.
    """
    problems = Problems()
    path = yaml_file(root, "wheelkiln")
    pyproject: dict[str, Any] = {}
    with problems.gathering():
        pyproject = load_pyproject(root)
    fields: dict[str, Any] = {}
    if path:
        with problems.gathering():
            fields = _read_project_file(path, problems)

    sdist_selection = unpin_sdist(pyproject)
    if sdist_selection is not None:
        fields["version"] = None  # An sdist's pyproject.toml states the version.
        if sdist_selection.variant or sdist_selection.configs or sdist_selection.sets:
            fields["pinned"] = sdist_selection

    name_key = fields.pop("name", None)
    if "project" not in pyproject:
        fields["backends_name"] = name_key or _find_setuptools_name(root)
    elif name_key:
        message = "name is for a project without [project] in pyproject.toml."
        problems.add(message, "Remove it, and state the name there.", at=name_key.location)

    declared_targets = []
    for name, keys in fields.pop("libraries", {}).items():
        declared_targets.append(DeclaredTarget(name, is_extension=False, fields=keys))
    for name, keys in fields.pop("extensions", {}).items():
        declared_targets.append(DeclaredTarget(name, is_extension=True, fields=keys))
    pythons = set(values.texts(fields.get("pythons", ())))
    variants = matrix.expand_variants(fields.pop("variants", {}), len(pythons), problems)

    project = Project(
        root=root,
        file=path.name if path else None,
        pyproject=pyproject,
        catalogue=Catalogue(root),
        targets=tuple(declared_targets),
        variants=variants or {DEFAULT_VARIANT: Layer()},
        **fields,
    )
    config_names = project.catalogue.names()
    _check_used_configs_exist(project, config_names, problems)
    _check_targets(project.targets, config_names, problems)
    for layer in (project.defaults, *project.selectable.values()):
        among_settings = [each.condition for each in layer.assignments if each.condition]
        conditions.check_names(among_settings, config_names, problems)
    for member_patterns in project.contents.values():
        filters.check_no_source_paths(member_patterns, project.declared_packages(), problems)
    problems.raise_any()
    return project


def _find_setuptools_name(root: Path) -> Located | None:
    from wheelkiln.config.setupfiles import find_name  # Most projects never need its imports.

    return find_name(root)


def _read_project_file(path: Path, problems: Problems) -> dict[str, Any]:
    """Return the values in wheelkiln.yaml by top-level key, but for `format`, which is checked."""
    document = yamlfile.load(path, path.name, problems)
    _refuse_later_format(document)
    fields = PROJECT_FILE.read(document, path.name)
    fields.pop("format", None)
    return fields


def _refuse_later_format(document: yamlnodes.Node) -> None:
    """Raise ConfigError if wheelkiln.yaml states a format that only a later wheelkiln reads."""
    if not isinstance(document, yamlnodes.Mapping) or "format" not in document.entries:
        return
    stated = document.entries["format"].value
    if isinstance(stated, yamlnodes.Scalar) and re.fullmatch(_LATER_FORMAT, stated.text):
        message = f"this file has format {stated.text}, and this wheelkiln reads format {FORMAT}."
        raise ConfigError(message, "Upgrade wheelkiln.", at=stated.location)


def _check_used_configs_exist(
    project: Project, config_names: list[str], problems: Problems
) -> None:
    """Add a problem for each unknown config in the `uses` of the defaults or of a variant."""
    for layer in (project.defaults, *project.variants.values()):
        for config in layer.uses:
            if config.text not in config_names:
                # Asking for it makes the catalogue raise its error, with a suggestion.
                with problems.gathering():
                    project.catalogue.layers(config.text, config.location)


def _check_targets(
    declared_targets: tuple[DeclaredTarget, ...], config_names: list[str], problems: Problems
) -> None:
    """Add a problem for each name that two targets share, and each key that makes no sense."""
    first_locations: dict[str, Location] = {}
    for target in declared_targets:
        name = target.name
        # Libraries come first, so a repeated name is an extension's.
        first_location = first_locations.setdefault(name.text, name.location)
        if first_location != name.location:
            message = f"{name.text} is also a library, at {first_location}."
            problems.add(message, "Rename one.", at=name.location)
        conditions.check_names(target.conditions(), config_names, problems)
        targets.check_target(target, problems)
