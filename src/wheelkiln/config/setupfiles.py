"""Reads what setup.py and setup.cfg plainly say, without running anything."""

import ast
import configparser
import warnings
from pathlib import Path

from wheelkiln.errors import Located, Location
from wheelkiln.files import read_input

SETUP_PY = "setup.py"
SETUP_CFG = "setup.cfg"


def find_name(root: Path) -> Located | None:
    """Return the name that setuptools will give a project, or None unless that is plain to see."""
    nodes = _parse_script(root / SETUP_PY)
    if nodes is None:
        return None
    keywords = [keyword for call in find_setup_calls(nodes) for keyword in call.keywords]
    arguments = [keyword.value for keyword in keywords if keyword.arg == "name"]
    if not arguments:
        return _read_configured_name(root / SETUP_CFG)
    values = [_follow_variable(argument, nodes) for argument in arguments]
    texts = {value.value if isinstance(value, ast.Constant) else None for value in values}
    text = texts.pop()
    if texts or not isinstance(text, str):
        return None
    return Located(text, Location(SETUP_PY, values[0].lineno))


def find_imports(root: Path) -> set[str]:
    """Return the top-level packages that a project's setup.py imports anywhere."""
    modules = []
    for node in _parse_script(root / SETUP_PY) or ():
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def find_setup_calls(nodes: list[ast.AST]) -> list[ast.Call]:
    """Return the calls of setup() or setuptools.setup() among all the nodes of a script."""
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    return [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == "setup"]


def _parse_script(path: Path) -> list[ast.AST] | None:
    """Return all nodes of a script, of which a missing one has none, or None if it is no Python."""
    source = read_input(path, SETUP_PY) if path.is_file() else b""
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # setuptools reports that, or runs under a later Python.
        return None


def _follow_variable(value: ast.expr, nodes: list[ast.AST]) -> ast.expr:
    """Return what a variable is assigned, if that happens only once. Return any other as it is."""
    if not isinstance(value, ast.Name):
        return value
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == value.id]
    stores = [use for use in uses if isinstance(use.ctx, ast.Store)]
    for node in nodes:
        if isinstance(node, ast.Assign) and node.targets == stores:
            return node.value
    return value


def _read_configured_name(path: Path) -> Located | None:
    """Return the name under [metadata] in setup.cfg, if there is one."""
    parser = configparser.ConfigParser()
    try:
        parser.read(path, encoding="utf-8")
        name = parser.get("metadata", "name")
    except (configparser.Error, UnicodeDecodeError):  # setuptools reports a damaged file.
        return None
    return Located(name, Location(SETUP_CFG))
