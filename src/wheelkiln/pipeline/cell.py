"""A cell is one wheel to make: a selection of variant and configs, for one Python."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.utils import NormalizedName, canonicalize_name

from wheelkiln import console
from wheelkiln.config import (
    PYPROJECT,
    Project,
    Selection,
    Settings,
    load_project,
    placeholders,
    settings,
)
from wheelkiln.config.layers import Assignment, Layer
from wheelkiln.config.resolve import resolve, with_stated_facts
from wheelkiln.config.setting import Merge, Setting
from wheelkiln.errors import ConfigError, Location
from wheelkiln.pipeline import builddir
from wheelkiln.platforms import Platform
from wheelkiln.python import PythonVersion
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.wheel.metadata import Identity

if TYPE_CHECKING:
    from wheelkiln.planner.configuration import Configuration


class _CellFields(NamedTuple):
    project: Project
    selection: Selection
    settings: Settings
    env: BuildEnv
    python: PythonVersion  # `env` is for this Python only after `ready_to_build`.
    plain_directory: Path | None = None  # where its wheel goes, if that is only made to be joined
    adjustments: tuple[Assignment, ...] = ()  # They fit an install from source to the machine.
    # An installer may hand its wheel to other environments, with other releases of a framework.
    may_be_reused: bool = False
    nightly: str = ""  # the version that its wheel gets in place of the project's own


class Cell(_CellFields):
    """One wheel to make. It extends a NamedTuple so that its configuration can be cached."""

    def __str__(self) -> str:
        return f"{self.selection.name} for Python {self.python}"

    @cached_property
    def configuration(self) -> "Configuration":
        """The GPU stack, conditions and targets that a build of it has on this machine."""
        from wheelkiln.pipeline.fetching import fetch_all_for
        from wheelkiln.planner.configuration import configure_here

        return fetch_all_for(lambda: configure_here(self.project, self.settings, self.env))

    @property
    def variant(self) -> Layer:
        """What wheelkiln.yaml says of its variant, which is nothing if none is selected."""
        return self.project.selectable.get(self.selection.variant or "", Layer())

    @cached_property
    def members(self) -> dict[str, "Cell"]:
        """The cells whose builds its wheel joins, by name. Only one_wheel gives it any.

        Its own settings then lack those of the matrix, and nothing is compiled with them.
        """
        members = {}
        for name in self.variant.members:
            members[name] = self.selecting(self.selection._replace(variant=name))
        return members

    @property
    def builds(self) -> list["Cell"]:
        """The cells that are compiled for its wheel: its members, or else itself."""
        return list(self.members.values()) or [self]

    def require_one_build(self, purpose: str, option: str) -> None:
        """Raise ConfigError if it has members. `option` is how the user would name one of them."""
        if self.members:
            raise ConfigError(
                f"{self.selection.variant} joins several builds, and {purpose} takes one.",
                f"Name it with {option}, from: {', '.join(self.members)}.",
                at=self.variant.location,
            )

    @property
    def platform(self) -> Platform:
        return self.settings.platform

    @property
    def root(self) -> Path:
        """The project's directory."""
        return self.project.root

    @property
    def build_directory(self) -> str:
        """Its build directory, such as build/cuda-cp313. One outside the project is absolute."""
        return f"{self.env.build_root}/{builddir.plain_name(self.selection.name)}-{self.env.abi}"

    @property
    def output_directory(self) -> Path:
        """Where its wheel goes, unless a command names another directory."""
        return self.plain_directory or self.root / "dist" / self.selection.name

    @property
    def wheel_command(self) -> str:
        """The command that builds it, as the user would type it."""
        return console.format_command(("wheelkiln", "wheel", *self.selection.arguments()))

    @property
    def identity(self) -> Identity:
        """What its settings add to the name, version and dependencies in pyproject.toml."""
        return Identity(
            name_suffix=self.settings[settings.NAME_SUFFIX],
            local_version=self.settings[settings.LOCAL_VERSION],
            dependencies=self.settings[settings.DEPENDENCIES],
            nightly=self.nightly,
        )

    @property
    def sdist_identity(self) -> Identity:
        """Its identity without the requirements under `when`, which depend on the build."""
        unconditional = self.settings.unconditional()
        return self.identity._replace(dependencies=unconditional[settings.DEPENDENCIES])

    @property
    def distribution_name(self) -> NormalizedName:
        """The normalised name that its files have: the project's, with its `name_suffix`."""
        return canonicalize_name(self.project.name + self.identity.name_suffix)

    @property
    def python_location(self) -> Location | None:
        """The line under `pythons` that names its Python, if there is one."""
        for listed in self.project.pythons:
            if listed.text == str(self.python):
                return listed.location
        return None

    @property
    def settings_files(self) -> list[str]:
        """The project's own files that its settings come from: wheelkiln.yaml, and its configs."""
        files = [self.project.file] if self.project.file else []
        for config in self.settings.configs:
            shown = self.project.catalogue.files(config)
            files += [file for file in shown if file.startswith("configs/")]
        return files

    @property
    def forgoes_abi3(self) -> bool:
        """Whether abi3 is asked for, and is off because this Python cannot give it."""
        return self.settings.location(settings.ABI3) == self._python_as_origin

    def selecting(self, selection: Selection) -> "Cell":
        """Return the cell of the same project and Python for another selection."""
        selection = self.project.selecting(selection)
        resolved = resolve(self.project, selection, self.env.variables, self.python)
        _check_members(self.project, selection, resolved, self.env)
        for adjustment in self.adjustments:
            resolved = with_stated_facts(resolved.after(adjustment))
        resolved = placeholders.with_names_filled(resolved)
        if resolved.abi3 and not self.python.supports_abi3(resolved.abi3):
            off = Assignment(settings.ABI3, "", self._python_as_origin, Merge.LAST)
            resolved = resolved.after(off)
        env = self.env._replace(build_root=builddir.build_root(self.project, resolved))
        cell = self._replace(selection=selection, settings=resolved, env=env)
        cell._require_distribution_of_sdist()
        if any(condition.depends_on_machine for condition in resolved.conditions):
            return cell._replace(settings=cell.settings_on_this_machine())
        return cell

    def _require_distribution_of_sdist(self) -> None:
        """Raise ConfigError if this is one variant's sdist, and the cell is of another's.

        Variants that differ only in their binaries, as for two systems, share an sdist.
        """
        pinned = self.project.pinned
        if not pinned or self.selection.variant == pinned.variant:
            return
        own = self.selecting(self.selection._replace(variant=pinned.variant))
        is_member = self.selection.variant in own.variant.members
        if not is_member and own.sdist_identity != self.sdist_identity:
            raise ConfigError(
                f"this is the sdist of {pinned.name}, so it cannot build {self.selection.variant}.",
                "Build from the project's own sdist, or from its repository.",
                at=PYPROJECT,
            )

    def settings_on_this_machine(self) -> Settings:
        """Return its settings, given what `auto` and comparisons of versions find here.

        Nothing is fetched for that, and no error is raised: `ready_to_build` does both.
        """
        from wheelkiln.planner.configuration import configure_here
        from wheelkiln.toolchain.install.sdkcache import NotFetched

        try:
            return configure_here(self.project, self.settings, self.env).settings
        except (NotFetched, ConfigError):
            return self.settings

    def is_conditional_in_any_variant(self, *candidates: Setting[Any]) -> bool:
        """Return whether one of these settings stands under `when`, here or in any variant."""
        return any(each.conditions_of(*candidates) for each in self._settings_of_all_variants())

    def _settings_of_all_variants(self) -> Iterator[Settings]:
        """Yield its own settings, and then those of each variant."""
        yield self.settings
        for variant in self.project.variants:
            yield resolve(self.project, Selection(variant), self.env.variables, self.python)

    def is_set_in_any_variant(self, setting: Setting[Any]) -> bool:
        """Return whether a setting is on or has a value, here or in any variant."""
        return any(resolved[setting] for resolved in self._settings_of_all_variants())

    def on_python(self, python: PythonVersion) -> "Cell":
        """Return the cell of the same selection for another Python, which is not looked for yet."""
        return self._replace(python=python).selecting(self.selection)

    def on_python_named(self, text: str) -> "Cell":
        """Return the cell for a value of --python: 3.12, 312, 3.14T, or 3.12.1 for that release."""
        from wheelkiln.toolchain.install import recipes
        from wheelkiln.toolchain.python import pythons

        location = Location("--python")
        text = re.sub(r"^3(?=\d)", "3.", text.lower())
        exact = re.fullmatch(r"(?P<release>(?P<number>3\.\d+)\.\d+)(?P<threading>t?)", text)
        if not exact:
            version = recipes.read_python_version(text, location)
            recipes.python_recipe(version, location=location)  # It refuses one that cannot be had.
            return self.on_python(version)
        version = recipes.read_python_version(exact["number"] + exact["threading"], location)
        python = pythons.require(self.env, version, location, release=exact["release"])
        return self._replace(env=self.env.for_python(python)).on_python(version)

    def ready_to_build(self) -> "Cell":
        """Return the cell with an `env` for its own Python, and with each `when` finally decided.

        That may fetch a framework's release, whose own CUDA decides the toolkit.
        """
        cell = self
        if self.env.python != self.python:
            from wheelkiln.toolchain.python import pythons

            python = pythons.require(self.env, self.python, self.python_location)
            cell = self._replace(env=self.env.for_python(python))
        if cell.settings.conditions and not cell.members:
            cell = cell._replace(settings=cell.configuration.settings)
        return cell

    def announce_overrides(self) -> None:
        """Tell the user of each setting that the shell, a config or the Python has overridden."""
        for override in self.settings.overrides_by_environment():
            console.warn(override)
        for override in self.settings.overrides_of_environment():
            console.warn(override)
        if self.forgoes_abi3:
            asked = self.settings.entries[settings.ABI3.key].overridden[-1]
            why = "free-threaded" if self.python.is_free_threaded else f"older than {asked.value}"
            console.note(
                f"{asked.location}: abi3 is off, because Python {self.python} is {why}."
                " The wheel is for this Python alone."
            )

    @property
    def _python_as_origin(self) -> Location:
        """What `explain` shows as the origin of a setting that the Python has decided."""
        return Location(f"Python {self.python}")


def _check_members(project: Project, selection: Selection, shared: Settings, env: BuildEnv) -> None:
    """Raise ConfigError if the selected variant has members, and its settings keep them apart."""
    variant = project.variants.get(selection.variant or "")
    if not variant or not variant.members:
        return
    from wheelkiln.config import onewheel

    members = {}
    for name in variant.members:
        members[name] = resolve(project, selection._replace(variant=name), env.variables)
    onewheel.check(project, variant, shared, members)


def load_cell(root: Path, selection: Selection) -> Cell:
    """Load the project in `root`, and return its cell for that selection and the running Python."""
    return resolve_cell(load_buildable(root), selection)


def load_buildable(root: Path) -> Project:
    """Load the project in `root`, and refuse one with no pyproject.toml and no setup.py."""
    project = load_project(root)
    if not project.exists:
        message = f"{root} has no pyproject.toml, or an empty one."
        raise ConfigError(message, "Run this in the project's directory, or name that with -C DIR.")
    return project


def resolve_cell(project: Project, selection: Selection) -> Cell:
    """Return a project's cell for that selection and the running Python."""
    env = BuildEnv.current(project.root)
    unresolved = Cell(project, selection, Settings([]), env, env.python)
    return unresolved.selecting(selection)
