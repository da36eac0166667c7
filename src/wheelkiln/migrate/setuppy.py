"""Finds the extensions that a setup.py spells out. The file is read, and never run."""

import ast
import warnings
from pathlib import Path
from typing import NamedTuple

from wheelkiln.patterns import normal


class StatedExtension(NamedTuple):
    """What one call such as Extension(name, sources) in a setup.py says in literal text."""

    name: str
    sources: list[str]


def parse_setup_py(root: Path) -> ast.Module | None:
    """Return the syntax tree of the project's setup.py, or None if it is missing or not valid."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse((root / "setup.py").read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


def find_stated_extensions(root: Path) -> list[StatedExtension]:
    """Return an extension for each call in setup.py such as Extension(...) or CppExtension(...)."""
    tree = parse_setup_py(root)
    if not tree:
        return []
    extensions = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Extension"):
            extension = _read_extension_call(node)
            if extension:
                extensions.append(extension)
    return extensions


def _read_extension_call(call: ast.Call) -> StatedExtension | None:
    """Return the name and sources of an Extension(...), or None if the name is no literal.

    Every literal in the expression for the sources counts as a path.
    """
    arguments = dict(zip(("name", "sources"), call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg:  # **options has no name.
            arguments[keyword.arg] = keyword.value
    name = arguments.get("name")
    sources = arguments.get("sources")
    if not isinstance(name, ast.Constant) or not sources:
        return None
    paths = [
        normal(str(node.value)) for node in ast.walk(sources) if isinstance(node, ast.Constant)
    ]
    return StatedExtension(str(name.value), paths)
