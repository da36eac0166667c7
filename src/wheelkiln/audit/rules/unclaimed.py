"""Reports a requirement on wheelkiln by its bare name, which anybody could register on PyPI."""

from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, Rule

UNCLAIMED_NAME = Rule("unclaimed-name")


def check_requirements(
    requirements: Iterable[Requirement], field: str, *, for_pypi: bool
) -> Iterator[Finding]:
    """Report each requirement that asks an index for wheelkiln. `field` is where they stand.

    For another index than PyPI it is only a warning, since that may serve wheelkiln itself.
    """
    for requirement in requirements:
        if canonicalize_name(requirement.name) == "wheelkiln" and not requirement.url:
            message = (
                f"{field} asks for wheelkiln by name. It is not on PyPI, so whoever registers that"
                " name there could run code on your users' machines."
                " Write wheelkiln @ git+https://..., with a public repository."
            )
            yield Finding(UNCLAIMED_NAME, message, ERROR if for_pypi else WARNING)
