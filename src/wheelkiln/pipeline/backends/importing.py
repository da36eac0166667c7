"""Lets another backend import the release that torch.version or tensorflow.version names.

A release is installed into the cache once for each Python. The build's environment points to it.
"""

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import ConfigError, Location
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.fetching import fetch_all_for
from wheelkiln.planner.stacks import CUDA
from wheelkiln.python import applies
from wheelkiln.toolchain import choice
from wheelkiln.toolchain.libraries import frameworks_to_import, torch
from wheelkiln.toolchain.libraries.model import Context, KnownLibrary
from wheelkiln.toolchain.python import packages, virtualenvs


class InstalledFramework(NamedTuple):
    """A release of a framework in the cache, with all that it requires."""

    library: KnownLibrary
    package: Path  # the directory that is imported
    location: Location | None  # of the setting that names the release

    def __str__(self) -> str:
        return f"{self.library.name} {self.version}"

    @property
    def site(self) -> Path:
        """The directory that holds the package and its requirements."""
        return self.package.parent

    @property
    def version(self) -> str:
        return self.site.name

    @property
    def distribution(self) -> str:
        """The name that it was installed by, such as tensorflow-cpu."""
        names = [path.name.partition("-")[0] for path in self.site.glob("*.dist-info")]
        return next(packages.name_of(name) for name in names if self.is_named_by(name))

    def is_named_by(self, requirement: str) -> bool:
        """Return whether a requirement is on this framework, under any of its names."""
        return bool(re.fullmatch(self.library.distributions, packages.name_of(requirement)))


def install_frameworks(context: Context, named: Iterable[KnownLibrary]) -> list[InstalledFramework]:
    """Return the release that the settings name of each framework, and install it if need be."""
    frameworks = []
    for library in named:
        assert library.release and library.release_package
        package = fetch_all_for(partial(library.release_package, context))
        location = context.settings.location(library.release)
        frameworks.append(InstalledFramework(library, package, location))
    return frameworks


def frameworks_for_sdist(cell: Cell) -> list[InstalledFramework]:
    """Return the releases for building an sdist, since setup.py imports its framework then too."""
    cell = _first_to_name_a_release(cell)
    named = frameworks_to_import(cell.settings)
    toolkit = None
    if (
        named
        and torch.index_follows_toolkit(cell.settings)
        and cell.configuration.gpu_stack is CUDA
    ):
        cuda = choice.choose(cell.env, cell.settings, {CUDA.language}).cuda
        toolkit = cuda.toolkit if cuda else None
    return install_frameworks(Context(cell.env, cell.settings, toolkit, cell.project), named)


def _first_to_name_a_release(cell: Cell) -> Cell:
    """Return the first build of a cell's sdist that names a release, or else `cell`."""
    builds = builds_of_sdist(cell)
    return next((each for each in builds if frameworks_to_import(each.settings)), cell)


def builds_of_sdist(cell: Cell) -> list[Cell]:
    """Return a cell's builds, and if it selects no variant, those of all variants after them.

    One sdist serves all variants, and only they may say what its build script needs to run.
    """
    builds = cell.builds
    if not cell.selection.variant:
        for name in cell.project.variants:
            builds += cell.selecting(cell.selection._replace(variant=name)).builds
    return builds


def python_with_frameworks(
    cell: Cell, requirements: Sequence[str], frameworks: Sequence[InstalledFramework]
) -> str:
    """Return a Python that has the build requirements, and imports these very releases."""
    variables = {**cell.env.variables, **cell.settings.variables}
    python_path = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
    directories = [cell.root / directory for directory in python_path]
    _refuse_other_copy(frameworks, directories, "Take that directory out of PYTHONPATH.")

    wanted = list(requirements)
    for framework in frameworks:
        wanted = _with_pin(cell, wanted, framework)
    python = virtualenvs.python_with_frameworks(
        cell.env, wanted, [each.site for each in frameworks]
    )
    directories = [Path(directory) for directory in virtualenvs.site_packages_of(python)]
    hint = "A build requirement installs it under another name. Remove that requirement."
    _refuse_other_copy(frameworks, directories, hint)
    return python


def _with_pin(cell: Cell, requirements: Sequence[str], framework: InstalledFramework) -> list[str]:
    """Return the requirements with those on a framework replaced by one on this release.

    The pin keeps pip from installing another release for the sake of a package that requires one.
    """
    others = []
    extras: set[str] = set()
    for text in requirements:
        if not framework.is_named_by(text):
            others.append(text)
            continue
        requirement = packages.parse_build_requirement(text)
        if not applies(requirement, cell.env.markers):
            continue
        fits = requirement.specifier.contains(framework.version, prereleases=True)
        if requirement.url or not fits:
            raise ConfigError(
                f"this gives the build {framework}, but the build also requires {text}.",
                "The build cannot have both. Change one of the two.",
                at=framework.location,
            )
        extras |= requirement.extras
    with_extras = f"[{','.join(sorted(extras))}]" if extras else ""
    return [*others, f"{framework.distribution}{with_extras}=={framework.version}"]


def _refuse_other_copy(
    frameworks: Sequence[InstalledFramework], directories: Sequence[Path], hint: str
) -> None:
    """Raise an error if one of these directories, which are searched first, has a framework."""
    for framework in frameworks:
        for directory in directories:
            other = directory / framework.package.name
            if (other / "__init__.py").is_file() and not other.samefile(framework.package):
                message = f"this asks for {framework}, but the build would import {other}."
                raise ConfigError(message, hint, at=framework.location)
