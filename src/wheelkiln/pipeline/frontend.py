"""Drives a project's backend through `build`, with its build requirements provided."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from build import BuildBackendException, BuildException, ProjectBuilder

from wheelkiln import process
from wheelkiln.config import PYPROJECT
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.python import virtualenvs

Kind = Literal["wheel", "sdist"]


class Frontend(NamedTuple):
    cell: Cell
    config_settings: Mapping[str, str | Sequence[str]] = {}
    variables: process.Changes = {}  # noqa: RUF012
    usage_status: int | None = None  # with which the backend ends for input that it cannot use

    def python_with(self, requirements: Iterable[str]) -> str:
        return virtualenvs.providing(self.cell.env, (*self.declared(), *requirements))

    def declared(self) -> set[str]:
        """The requirements in pyproject.toml."""
        with self._builder("") as builder:
            return builder.build_system_requires

    def requirements(self, python: str, kind: Kind) -> set[str]:
        with self._builder(python) as builder:
            return builder.get_requires_for_build(kind, self.config_settings)

    def build(self, python: str, kind: Kind, directory: Path) -> Path:
        with self._builder(python) as builder:
            return Path(builder.build(kind, directory, self.config_settings))

    @contextmanager
    def _builder(self, python: str) -> Iterator[ProjectBuilder]:
        backend = self.cell.project.backend

        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            usual = virtualenvs.search_path(self.cell.env, python)["PATH"]
            path = os.pathsep.join(filter(None, (self.variables.get("PATH"), usual)))
            variables = {**self.variables, **(extra_environ or {}), "PATH": path}
            if status := process.stream(cmd, cwd=self.cell.root, env=variables):
                failure = ConfigError if status == self.usage_status else WheelkilnError
                raise failure(f"{backend} stopped, for the reason above.")

        try:
            yield ProjectBuilder(self.cell.root, python, run)
        except BuildException as error:
            raise ConfigError(str(error), at=PYPROJECT) from None
        except BuildBackendException as error:
            if isinstance(error.exception, WheelkilnError):
                raise error.exception from None
            hint = "Check build-backend and requires under [build-system]."
            raise ConfigError(f"{backend} cannot be used: {error}", hint, at=PYPROJECT) from None
