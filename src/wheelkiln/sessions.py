"""Nox sessions for a project. Its noxfile calls `register()`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import nox

from wheelkiln import cli, console
from wheelkiln.cli.options import Parser
from wheelkiln.config import load_project
from wheelkiln.errors import ConfigError, Location, WheelkilnError, suggestion
from wheelkiln.pipeline.backends import sdist_selections

__all__ = ["register"]

_THROUGH_BUILD = "--through-build"
# Each command, with its options and whether a bare `nox` runs it.
_FOR_EACH_VARIANT = {
    "plan": ((_THROUGH_BUILD,), False),
    "compile": ((_THROUGH_BUILD,), False),
    "wheel": ((_THROUGH_BUILD,), True),
    "size": ((), True),
    "check": ((), False),
    "verify": ((), False),
}


def register(project: str | os.PathLike[str] = ".", *, also_by_default: Sequence[str] = ()) -> None:
    """Add the sessions for the project in the directory `project`, relative to the noxfile.

    A bare `nox` runs `wheel`, `size` and `zenodo`, and `check` or `verify` if `also_by_default`
    names them.
    """
    root = (Path(sys._getframe(1).f_code.co_filename).parent / project).resolve()
    try:
        loaded = load_project(root)
        sdists = [("sdist", _THROUGH_BUILD, *s.arguments()) for s in sdist_selections(loaded)]
        _refuse_unknown(also_by_default)
    except (WheelkilnError, OSError) as error:
        sys.exit(console.report(error))  # nox would show an exception as a long traceback.
    for command, (options, is_default) in _FOR_EACH_VARIANT.items():
        for variant, layer in loaded.variants.items():
            _add(
                f"{command}({variant})",
                root,
                [(command, *options, f"--variant={variant}")],
                default=layer.by_default and (is_default or command in also_by_default),
                tags=(command, variant, *filter(None, [layer.group])),
            )
    _add("sdist", root, sdists)
    _add("zenodo", root, [("zenodo", "write")], default=True, has_selection=False)
    _add("publish", root, [("publish",)])
    _add("release", root, [("release",)])


def _refuse_unknown(commands: Sequence[str]) -> None:
    for command in commands:
        if command not in _FOR_EACH_VARIANT:
            hint = suggestion(command, _FOR_EACH_VARIANT)
            message = f"{command} cannot run by default."
            raise ConfigError(message, hint, at=Location("also_by_default"))


def _without_selection(arguments: Sequence[str]) -> list[str]:
    """nox gives every session the same arguments, and a selection means nothing to some."""
    parser = Parser(prog="nox --", add_help=False, allow_abbrev=False)
    parser.add_selection()
    return parser.parse_known_args(arguments)[1]


def _add(
    name: str,
    root: Path,
    commands: Sequence[Sequence[str]],
    *,
    default: bool = False,
    tags: Sequence[str] = (),
    has_selection: bool = True,
) -> None:
    def run(session: nox.Session) -> None:
        for command in commands:
            try:
                given = session.posargs if has_selection else _without_selection(session.posargs)
                status: object = cli.main(["-C", str(root), *command, *given])
            except SystemExit as stop:  # From argparse. It would end all of nox.
                status = stop.code
            if status == cli.INTERRUPTED:
                raise KeyboardInterrupt
            if status:
                session.error(f"wheelkiln {command[0]} ended with status {status}")

    run.__doc__ = cli.summary(commands[0][0])
    nox.session(name=name, venv_backend="none", default=default, tags=list(tags))(run)
