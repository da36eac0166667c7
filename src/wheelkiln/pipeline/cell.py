"""One wheel to make: a selection, a Python and a platform."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln import console
from wheelkiln.config import (
    OWN_BACKEND,
    Project,
    Selection,
    Settings,
    load_project,
    placeholders,
    settings,
)
from wheelkiln.config.layers import COMMAND_LINE, Assignment
from wheelkiln.config.resolve import resolve
from wheelkiln.config.settings import Merge, Setting
from wheelkiln.errors import ConfigError, Location
from wheelkiln.platforms import Platform, refuse_windows
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.wheel.metadata import Identity


class Cell(NamedTuple):
    project: Project
    selection: Selection
    settings: Settings
    env: BuildEnv
    python: str  # such as 3.14t. It is that of `env` once the cell is `located`.

    def __str__(self) -> str:
        return f"{self.selection.name} for Python {self.python}"

    @property
    def platform(self) -> Platform:
        return self.settings.platform

    @property
    def root(self) -> Path:
        return self.project.root

    @property
    def build_directory(self) -> str:
        """Its name reaches compilers and linkers, so it keeps to letters that all of them take."""
        name = re.sub(r"(?a)[^\w.+-]", lambda m: f"%{os.fsencode(m[0]).hex()}", self.selection.name)
        return f"build/{name}-{self.env.abi}"

    @property
    def output_directory(self) -> Path:
        return self.root / "dist" / self.selection.name

    @property
    def wheel_command(self) -> str:
        return console.typed(("wheelkiln", "wheel", *self.selection.arguments()))

    @property
    def identity(self) -> Identity:
        keys = (settings.NAME_SUFFIX, settings.LOCAL_VERSION)
        suffix, local = (self.settings[key] for key in keys)
        return Identity(suffix, local, self.settings[settings.DEPENDENCIES])

    def selecting(self, selection: Selection) -> "Cell":
        selection = self.project.selecting(selection)
        resolved = resolve(self.project, selection, self.env.variables)
        resolved = placeholders.with_names_filled(resolved)
        if (abi3 := resolved[settings.ABI3]) and not _has_abi3(self.python, abi3):
            off = Assignment(settings.ABI3, "", self._python_as_origin, Merge.LAST)
            resolved = resolved.after(off)
        return self._replace(selection=selection, settings=resolved)

    def on_python(self, python: str) -> "Cell":
        python = _dotted(python)
        if not re.fullmatch(r"3\.\d+t?", python):
            hint = "Write one such as 3.13, or 3.14t for the free-threaded build."
            raise ConfigError(f"{python} is no version of Python.", hint)
        return self._replace(python=python).selecting(self.selection)

    def on_python_named(self, text: str) -> "Cell":
        """As people type it: 3.12, 312, 3.14T, or 3.12.1 for that very release."""
        from wheelkiln.toolchain.install import recipes
        from wheelkiln.toolchain.python import pythons

        version, at = _dotted(text), Location("--python")
        if version.count(".") < 2:
            recipes.python_recipe(version, location=at)  # It refuses what is no version.
            return self.on_python(version)
        python = pythons.require(self.env, version, at)
        return self._replace(env=self.env.for_python(python)).on_python(python.version)

    def located(self) -> "Cell":
        """The cell whose `env` is for its Python, and which can therefore be built."""
        if self.env.is_python(self.python):
            return self
        from wheelkiln.toolchain.python import pythons

        python = pythons.require(self.env, self.python, self.python_location)
        return self._replace(env=self.env.for_python(python))

    @property
    def python_location(self) -> Location | None:
        listed = (each.location for each in self.project.pythons if each.text == self.python)
        return next(listed, None)

    @property
    def forgoes_abi3(self) -> bool:
        """Whether abi3 is asked for, and this Python cannot give it."""
        return self.settings.location(settings.ABI3) == self._python_as_origin

    @property
    def _python_as_origin(self) -> Location:
        return Location(f"Python {self.python}")

    def refuse_compiling_on_windows(self) -> None:
        """A wheel of Python files alone needs no tool, and is the same from every system."""
        if self.project.targets or self.project.generate or self.project.backend != OWN_BACKEND:
            refuse_windows("Building this project's wheel")

    def announce_overrides(self) -> None:
        resolved = self.settings
        for override in (
            *resolved.overrides_by_environment(),
            *resolved.overrides_of_environment(),
        ):
            console.warn(override)
        if self.forgoes_abi3:
            asked = resolved.entries[settings.ABI3.key].overridden[-1]
            why = "free-threaded" if self.python.endswith("t") else f"older than {asked.value}"
            console.note(
                f"{asked.location}: abi3 is off, because Python {self.python} is {why}."
                " The wheel is for this Python alone."
            )

    def catch_forgotten_gpu(self) -> None:
        """Otherwise a wheel that is meant for GPUs would ship without their code."""
        self._catch_forgotten("ROCm", settings.ROCM_ENABLE, settings.ROCM_TARGETS)
        self._catch_forgotten("CUDA", settings.CUDA_ENABLE, settings.CUDA_CAPABILITIES)

    def _catch_forgotten(self, name: str, switch: Setting[str], gpus: Setting[Any]) -> None:
        if self.settings.location(switch):
            return
        variant, config = self.selection.variant or "", name.lower()
        own = self.project.variants[variant].assignments if variant else ()
        way_out = f"Add uses: [{config}] to it, or {switch.key}: off if that is meant."
        for setting, _, location, _ in own:
            # The memory of a job holds for HIP's sources too.
            if setting.key.startswith(f"{config}.") and setting is not settings.CUDA_JOB_MEMORY:
                message = f"the variant {variant} sets {setting.key}, but nothing turns {name} on."
                raise ConfigError(message, way_out, at=location)
        if variant.lower().startswith(config):
            console.warn(f"The variant {variant} is built without {name}. {way_out}")
        elif self.settings.location(gpus) == COMMAND_LINE:
            console.warn(f"--set {gpus.key} has no effect without {name}: add --config {config}.")


def _dotted(python: str) -> str:
    return re.sub(r"^3(?=\d)", "3.", python.lower())


def _has_abi3(python: str, abi3: str) -> bool:
    return not python.endswith("t") and int(python[2:]) >= int(abi3[2:])


def load_cell(root: Path, selection: Selection) -> Cell:
    return resolve_cell(load_buildable(root), selection)


def load_buildable(root: Path) -> Project:
    project = load_project(root)
    if not project.pyproject:
        message = f"{root} has no pyproject.toml, or an empty one."
        raise ConfigError(message, "Run this in the project's directory, or name that with -C DIR.")
    return project


def resolve_cell(project: Project, selection: Selection) -> Cell:
    env = BuildEnv.current(project.root)
    return Cell(project, selection, Settings([]), env, env.python).selecting(selection)
