"""Calls the hooks of a project's backend through `build`, with its build requirements provided."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from build import BuildBackendException, BuildException, ProjectBuilder

from wheelkiln import process
from wheelkiln.config import PYPROJECT
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline.backends.importing import InstalledFramework, python_with_frameworks
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.python import virtualenvs

Kind = Literal["wheel", "sdist"]

# torch's extension builder says this if it finds no toolkit, but also if it has no CUDA itself.
_TORCH_FINDS_NO_TOOLKIT = "CUDA_HOME environment variable is not set"


class Frontend(NamedTuple):
    """A frontend in the sense of PEP 517, for one cell."""

    cell: Cell
    config_settings: Mapping[str, str | Sequence[str]] = {}
    # Changes to the hooks' environment. A PATH among them goes in front of the usual one.
    variables: process.Changes = {}  # noqa: RUF012
    usage_status: int | None = None  # the exit status by which the backend reports bad input
    watch: Callable[[str], object] | None = None  # It gets each line that the backend prints.
    frameworks: Sequence[InstalledFramework] = ()  # The hooks import these very releases.

    def python_with(self, requirements: Iterable[str]) -> str:
        """Return a Python that has these requirements and those in pyproject.toml."""
        wanted = (*self.declared_requirements(), *requirements)
        if self.frameworks:
            return python_with_frameworks(self.cell, wanted, self.frameworks)
        return virtualenvs.python_with_requirements(self.cell.env, wanted)

    def import_directories(self, python: str) -> list[str]:
        """Return the directories that a Python from `python_with` imports from."""
        if self.frameworks:
            sites = [str(framework.site) for framework in self.frameworks]
            return [*virtualenvs.site_packages_of(python), *sites]
        return virtualenvs.import_directories(self.cell.env, python)

    def declared_requirements(self) -> set[str]:
        """Return `requires` under [build-system]."""
        with self._builder(python="") as builder:
            return builder.build_system_requires

    def ask_for_requirements(self, python: str, kind: Kind) -> set[str]:
        """Return what the backend, run by `python`, says that it needs beside the declared ones."""
        with self._builder(python) as builder:
            return builder.get_requires_for_build(kind, self.config_settings)

    def build(self, python: str, kind: Kind, directory: Path) -> Path:
        """Have the backend, run by `python`, build a wheel or sdist. Return its path."""
        with self._builder(python) as builder:
            return Path(builder.build(kind, directory, self.config_settings))

    @contextmanager
    def _builder(self, python: str) -> Iterator[ProjectBuilder]:
        """Yield `build`'s caller of hooks, and turn its exceptions into errors with a way out."""
        try:
            yield ProjectBuilder(self.cell.root, python, partial(self._run_hook, python))
        except BuildException as error:
            raise ConfigError(str(error), at=PYPROJECT) from None
        except BuildBackendException as error:
            if isinstance(error.exception, WheelkilnError):  # It comes from `_run_hook`.
                raise error.exception from None
            message = f"{self.cell.project.backend} cannot be used: {error}"
            hint = "Check build-backend and requires under [build-system]."
            raise ConfigError(message, hint, at=PYPROJECT) from None

    def _run_hook(
        self,
        python: str,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        """Run the process of one hook, with the bin directory of `python`'s environment on PATH.

        `build` calls this with all arguments but the first. Its `extra_environ` names the backend.
        """
        path = virtualenvs.search_path(self.cell.env, python)["PATH"]
        first_on_path = self.variables.get("PATH")
        if first_on_path:
            path = first_on_path + os.pathsep + path
        variables = {**self.variables, **(extra_environ or {}), "PATH": path}
        hint = None

        def show(line: str) -> None:
            nonlocal hint
            sys.stderr.write(line)
            if self.watch:
                self.watch(line)
            if _TORCH_FINDS_NO_TOOLKIT in line:
                hint = self._explain_toolkit_not_found()

        status = process.stream(cmd, show, cwd=Path(cwd or self.cell.root), env=variables)
        if status:
            error_class = ConfigError if status == self.usage_status else WheelkilnError
            raise error_class(f"{self.cell.project.backend} stopped, for the reason above.", hint)

    def _explain_toolkit_not_found(self) -> str:
        """Return the true cause and the way out, after torch has said that CUDA_HOME is not set."""
        if not {**self.cell.env.variables, **self.variables}.get("CUDA_HOME"):
            return (
                "torch's CUDAExtension needs a toolkit. Turn CUDA on with uses: [cuda], and if the"
                " machine has none, run: wheelkiln toolchain install --needed"
            )
        torch = next((str(each) for each in self.frameworks if each.is_named_by("torch")), "torch")
        return (
            f"CUDA_HOME is set, but this {torch} ignores it, because it is built without CUDA."
            " Install a CUDA build of torch, or name one with torch.version and torch.index."
        )
