"""What a project needs installed in order to build, beside wheelkiln."""

import shlex
import sys
from collections.abc import Iterator

from wheelkiln.config import PYPROJECT, settings, texts
from wheelkiln.errors import ConfigError, Located, Location, Problem
from wheelkiln.native.conditions import decide
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain import libraries, packages


def for_sdist(cell: Cell) -> list[str]:
    version = cell.project.version
    return ["setuptools-scm>=8"] if version and not version.file else []


def for_wheel(cell: Cell) -> list[str]:
    return [*cell.settings[settings.BUILD_REQUIRES], *_implied(cell)]


def require_met(cell: Cell) -> None:
    """For a build in this process, which installs nothing."""
    stated, implied = list(_stated(cell)), _implied(cell)
    found = packages.installed([*texts(tuple(stated)), *implied])
    # Where an implied package is missing altogether, the step that needs it names the line.
    at = Location(cell.project.file or PYPROJECT.source)
    wanted = (*stated, *(Located(text, at) for text in implied if found[text].version))
    if not (unmet := [each for each in wanted if not found[each.text].is_met]):
        return
    problems = [
        Problem(f"the build requires {text}, but {sys.prefix} {found[text].shortfall}.", location)
        for text, location in unmet
    ]
    command = shlex.join(("pip", "install", *dict.fromkeys(texts(tuple(unmet)))))
    hints = (f"Install it: {command}", "or add --through-build, which provides it for this build.")
    raise ConfigError.of((*problems[:-1], problems[-1]._replace(hints=hints)))


def versions(cell: Cell) -> dict[str, str]:
    """Of the build requirements, in this process."""
    found = packages.installed([*texts(tuple(_stated(cell))), *_implied(cell)]).values()
    return {package.name: package.version for package in found if package.version}


def _stated(cell: Cell) -> Iterator[Located]:
    listed = cell.project.build_system.get("requires", [])
    if not (isinstance(listed, list) and all(isinstance(text, str) for text in listed)):
        raise ConfigError("build-system.requires must be a list of requirements.", at=PYPROJECT)
    yield from (Located(t, PYPROJECT) for t in listed if packages.name_of(t) != "wheelkiln")
    for assignment in cell.settings.entries[settings.BUILD_REQUIRES.key].effective:
        yield from (Located(text, assignment.location) for text in assignment.value)


def _implied(cell: Cell) -> list[str]:
    targets = decide(cell.project, cell.settings, cell.env).targets
    used = libraries.used_by(targets)
    has_cython = any(source.text.endswith(".pyx") for t in targets for source in t.sources)
    names_cython = any(packages.name_of(each.text) == "cython" for each in _stated(cell))
    return [
        *for_sdist(cell),
        *(text for each in used for text in each.build_requirements(cell.project, cell.settings)),
        *(["cython" if names_cython else "cython>=3"] * has_cython),
        *(["cmake>=3.21"] * any(target.cmake for target in targets)),
    ]
