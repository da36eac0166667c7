"""Drives a project's backend through `build`, with its build requirements provided."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import build

from wheelkiln import process
from wheelkiln.config import settings
from wheelkiln.config.pyproject import PYPROJECT
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline import requirements
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain import virtualenvs

Kind = Literal["wheel", "sdist"]
ConfigSettings = Mapping[str, str | Sequence[str]]


def python_for(cell: Cell, kind: Kind = "wheel") -> str:
    """For a project with wheelkiln's own backend."""
    implied = requirements.for_wheel(cell) if kind == "wheel" else requirements.for_sdist(cell)
    return virtualenvs.providing(cell.root, (*_declared(cell), *implied))


def build_own(cell: Cell, kind: Kind, folder: Path) -> Path:
    return _build(cell, kind, folder, python_for(cell, kind), cell.selection.config_settings(), {})


def build_foreign(
    cell: Cell, kind: Kind, folder: Path, config_settings: ConfigSettings, env: Mapping[str, str]
) -> Path:
    declared = (*_declared(cell), *cell.settings[settings.BUILD_REQUIRES])
    python = virtualenvs.providing(cell.root, declared)
    try:
        implied = _builder(cell, python, env).get_requires_for_build(kind, config_settings)
    except build.BuildBackendException as error:
        raise _explained(cell, error) from None
    python = virtualenvs.providing(cell.root, (*declared, *implied))
    return _build(cell, kind, folder, python, config_settings, env)


def _declared(cell: Cell) -> set[str]:
    return _builder(cell, "", {}).build_system_requires


def _build(
    cell: Cell,
    kind: Kind,
    folder: Path,
    python: str,
    config_settings: ConfigSettings,
    env: Mapping[str, str],
) -> Path:
    try:
        return Path(_builder(cell, python, env).build(kind, folder, config_settings))
    except build.BuildBackendException as error:
        raise _explained(cell, error) from None


def _builder(cell: Cell, python: str, env: Mapping[str, str]) -> build.ProjectBuilder:
    def run(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        path = virtualenvs.search_path(python)["PATH"]
        first = [env["PATH"]] if "PATH" in env else []
        variables = {**env, **(extra_environ or {}), "PATH": os.pathsep.join((*first, path))}
        if status := process.stream(cmd, cwd=cell.root, env=variables):
            failure = ConfigError if status == 2 and not cell.is_foreign else WheelkilnError
            raise failure(f"{cell.project.backend} stopped, for the reason above.")

    try:
        return build.ProjectBuilder(cell.root, python, run)
    except build.BuildException as error:
        raise ConfigError(str(error), PYPROJECT) from None


def _explained(cell: Cell, error: build.BuildBackendException) -> WheelkilnError:
    if isinstance(error.exception, WheelkilnError):
        return error.exception
    hint = "Check build-backend and requires under [build-system]."
    return ConfigError(f"{cell.project.backend} cannot be used: {error}", PYPROJECT, hint)
