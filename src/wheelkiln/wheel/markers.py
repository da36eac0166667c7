"""Gives the wheels of one version a single list of requirements, by means of markers.

uv and Poetry read the requirements of one wheel, and take them for those of all the others.
"""

from collections.abc import Sequence
from copy import copy
from itertools import combinations
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement

from wheelkiln.python import MarkerEnvironment, PythonVersion, marker_environments, python_clauses
from wheelkiln.wheel.tags import Tags

# These are the variables that a wheel's tags tell, the likeliest to differ first.
_VARIABLES = ("platform_machine", "python_version", "sys_platform")


class Needs(NamedTuple):
    """What one wheel requires, and where it installs."""

    tags: Tags
    requirements: Sequence[Requirement]


def common_requirements(wheels: Sequence[Needs]) -> list[Requirement] | None:
    """Return one list of requirements under which each of the wheels needs just what it did.

    Return None if two wheels differ in a requirement and no marker tells them apart, as with the
    tags cp314 and cp314t.
    """
    if any(tag.platform == "any" for wheel in wheels for tag in wheel.tags):
        return None  # Such a wheel installs on the machines of all the others too.
    every_requirement = [each for wheel in wheels for each in wheel.requirements]
    common = []
    for requirement in dict.fromkeys(every_requirement):
        wanted: list[MarkerEnvironment] = []
        unwanted: list[MarkerEnvironment] = []
        for wheel in wheels:
            environments = wanted if requirement in wheel.requirements else unwanted
            environments += marker_environments(wheel.tags)
        if not unwanted:
            common.append(requirement)
            continue
        condition = _tell_apart(wanted, unwanted)
        if not condition:
            return None
        common.append(_only_if(requirement, condition))
    return common


def _tell_apart(
    wanted: Sequence[MarkerEnvironment], unwanted: Sequence[MarkerEnvironment]
) -> str | None:
    """Return a marker with few variables that holds in all of `wanted`, and in none of the rest."""
    for count in range(1, len(_VARIABLES) + 1):
        for variables in combinations(_VARIABLES, count):
            marker = _describe(wanted, variables)
            if marker and not any(map(Marker(marker).evaluate, unwanted)):
                return marker
    return None


def _describe(environments: Sequence[MarkerEnvironment], variables: Sequence[str]) -> str:
    """Return a marker that holds where these variables are as in one of the environments."""
    pythons_by_machine: dict[tuple[str, ...], set[PythonVersion]] = {}
    for environment in environments:
        clauses = tuple(
            f'{name} == "{environment[name]}"' for name in variables if name != "python_version"
        )
        python = PythonVersion.parse(environment["python_version"])
        pythons_by_machine.setdefault(clauses, set()).add(python)

    alternatives = []
    for clauses, pythons in sorted(pythons_by_machine.items()):
        if "python_version" in variables:
            alternatives += [" and ".join((*clauses, each)) for each in python_clauses(pythons)]
        else:
            alternatives.append(" and ".join(clauses))
    return " or ".join(alternatives)


def _only_if(requirement: Requirement, condition: str) -> Requirement:
    """Return the requirement with a condition added to any marker that it has."""
    narrowed = copy(requirement)
    if requirement.marker:
        condition = f"({condition}) and ({requirement.marker})"
    narrowed.marker = Marker(condition)
    return narrowed
