"""The extensions that a setup.py spells out. It is read, and never run."""

import ast
import warnings
from pathlib import Path

from wheelkiln.patterns import normal


def parsed(root: Path) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse((root / "setup.py").read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


def stated_extensions(root: Path) -> list[tuple[str, list[str]]]:
    """The name and sources in each call such as Extension(...), as far as they are literal."""
    if not (tree := parsed(root)):
        return []
    stated = []
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        given = dict(zip(("name", "sources"), call.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        name, sources = given.get("name"), given.get("sources")
        is_extension = ast.unparse(call.func).endswith("Extension")
        if is_extension and isinstance(name, ast.Constant) and sources:
            literals = (n.value for n in ast.walk(sources) if isinstance(n, ast.Constant))
            stated.append((str(name.value), [normal(str(text)) for text in literals]))
    return stated
