"""What a project needs installed in order to build, beside wheelkiln."""

import shlex
import sys
from collections.abc import Iterator

from wheelkiln.config import PYPROJECT, settings, texts
from wheelkiln.errors import ConfigError, Located, Location, Problem
from wheelkiln.pipeline.cell import Cell
from wheelkiln.planner.conditions import decide
from wheelkiln.toolchain import libraries
from wheelkiln.toolchain.python import packages


def for_sdist(cell: Cell) -> list[str]:
    version = cell.project.version
    return ["setuptools-scm>=8"] if version and not version.file else []


def for_wheel(cell: Cell) -> list[str]:
    return [*cell.settings[settings.BUILD_REQUIRES], *_implied(cell)]


def require_met(cell: Cell) -> None:
    """For a build in this process, which installs nothing."""
    stated, implied = _of_running_python(cell)
    found = packages.installed([*texts(tuple(stated)), *implied])
    # Where an implied package is missing altogether, the step that needs it names the line.
    at = Location(cell.project.file or PYPROJECT.source)
    wanted = (*stated, *(Located(text, at) for text in implied if found[text].version))
    if not (lacking := [each for each in wanted if not found[each.text].is_met]):
        return
    problems = [
        Problem(f"the build requires {text}, but {sys.prefix} {found[text].shortfall}.", location)
        for text, location in lacking
    ]
    command = shlex.join(("pip", "install", *dict.fromkeys(texts(tuple(lacking)))))
    hints = (f"Install it: {command}", "or add --through-build, which provides it for this build.")
    raise ConfigError.of((*problems[:-1], problems[-1]._replace(hints=hints)))


def versions(cell: Cell) -> dict[str, str]:
    """Of the build requirements, in this process."""
    wanted = [*texts(tuple(_stated(cell))), *_implied(cell)]
    found = packages.installed(wanted).values()
    own = packages.versions(wanted, [cell.env.other_site]) if cell.env.other_site else {}
    return {package.name: package.version for package in found if package.version} | own


def unmet(cell: Cell) -> list[str]:
    """Of those that the running Python must have."""
    stated, implied = _of_running_python(cell)
    found = packages.installed([*texts(tuple(stated)), *implied])
    return [text for text, package in found.items() if not package.is_met]


def provided(cell: Cell) -> Cell:
    """With an environment on its own Python, if the wheel depends on which one a package is for."""
    if not cell.env.other or cell.env.other_site:
        return cell
    wanted = [text for text, holds in _depending_on_python(cell).items() if holds]
    if any("python" in made.command[:1] for made in cell.project.generate.values()):
        # Gigabytes of a framework are installed for each Python only where they are asked for.
        small = (each.name for each in libraries.KNOWN.values() if not each.adds_requirement)
        wanted += (*texts(tuple(_stated(cell))), *set(small).intersection(_implied(cell)))
    elif not wanted:
        return cell
    from wheelkiln.toolchain.python import virtualenvs

    python = virtualenvs.providing(cell.env, wanted)
    site = virtualenvs.site_of(python)[0]
    return cell._replace(env=cell.env._replace(executable=python, other_site=site))


def _of_running_python(cell: Cell) -> tuple[list[Located], list[str]]:
    """The stated and the implied ones, without those that `provided` sees to."""
    apart = _depending_on_python(cell)
    names = {packages.name_of(text) for text, holds in apart.items() if holds}
    stated = [each for each in _stated(cell) if each.text not in apart]
    return stated, [text for text in _implied(cell) if packages.name_of(text) not in names]


def _depending_on_python(cell: Cell) -> dict[str, bool]:
    """Those whose marker holds for only one of the two Pythons, and whether that is the cell's."""
    if not (cell.env.other and (marked := [each for each in _stated(cell) if ";" in each.text])):
        return {}
    from packaging.requirements import InvalidRequirement, Requirement

    differing = {}
    for text, location in marked:
        try:
            marker = Requirement(text).marker
        except InvalidRequirement:
            raise ConfigError(f"{text!r} is not a requirement.", at=location) from None
        if marker and (holds := marker.evaluate(cell.env.markers)) != marker.evaluate():
            differing[text] = holds
    return differing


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
