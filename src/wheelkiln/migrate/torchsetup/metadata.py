"""Turns the arguments of setup() into the keys of [project]."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from packaging.licenses import canonicalize_license_expression
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

Setup = Mapping[str, Any]
_READMES = ("README.md", "README.rst", "README.txt")


def table(setup: Setup, files: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Also gives the arguments that have a place there, but are unknown or do not fit it."""
    setup = {name: value for name, value in setup.items() if value not in (None, "", [], {})}
    keys: dict[str, Any] = {}
    left: list[str] = []
    for key, (arguments, convert) in _KEYS.items():
        if given := [name for name in arguments if name in setup]:
            with suppress(AttributeError, LookupError, TypeError, ValueError):
                keys[key] = convert(*(setup.get(name) for name in arguments))
            left += [] if key in keys else given
    if "long_description" in setup:
        if readme := next((name for name in _READMES if name in files), None):
            keys["readme"] = readme
        else:
            left.append("long_description")
    if "license" in keys and any(c.startswith("License ::") for c in keys.get("classifiers", ())):
        del keys["license"]  # PEP 639 allows only one of the two.
    groups = keys.pop("entry-points", {})
    for key, group in (("scripts", "console_scripts"), ("gui-scripts", "gui_scripts")):
        keys |= {key: groups.pop(group)} if group in groups else {}
    return keys | ({"entry-points": groups} if groups else {}), left


def _line(value: Any) -> str:
    if not (isinstance(value, str) and value.strip().isprintable()):
        raise ValueError(value)
    return str(value).strip()


def _lines(value: Any) -> list[str]:
    items = value.splitlines() if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise TypeError(value)
    return [line for line in map(_line, items) if line]


def _name(value: Any) -> str:
    canonicalize_name(_line(value), validate=True)
    return _line(value)


def _person(name: Any, email: Any) -> list[dict[str, str]]:
    return [{key: _line(value) for key, value in (("name", name), ("email", email)) if value}]


def _keywords(value: Any) -> list[str]:
    return _lines(value.replace(",", "\n") if isinstance(value, str) else value)


def _urls(home: Any, others: Any) -> dict[str, str]:
    urls = ({"Homepage": home} if home else {}) | (others or {})
    return {_line(label): _line(url) for label, url in urls.items()}


def _extras(value: Any) -> dict[str, list[str]]:
    return {_name(key): [str(Requirement(r)) for r in _lines(each)] for key, each in value.items()}


def _entry_points(value: Any) -> dict[str, dict[str, str]]:
    return {
        _line(group): {
            name.strip(): target.strip() for name, target in (e.split("=") for e in _lines(entries))
        }
        for group, entries in value.items()
    }


_KEYS: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "name": (("name",), _name),
    "version": (("version",), lambda value: str(Version(str(value)))),
    "requires-python": (("python_requires",), lambda value: str(SpecifierSet(_line(value)))),
    "description": (("description",), _line),
    "license": (("license",), lambda value: str(canonicalize_license_expression(_line(value)))),
    "keywords": (("keywords",), _keywords),
    "classifiers": (("classifiers",), _lines),
    "authors": (("author", "author_email"), _person),
    "maintainers": (("maintainer", "maintainer_email"), _person),
    "urls": (("url", "project_urls"), _urls),
    "optional-dependencies": (("extras_require",), _extras),
    "entry-points": (("entry_points",), _entry_points),
}
