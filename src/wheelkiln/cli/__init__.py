"""The command line. A command's module is imported only when that command runs."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from wheelkiln import __version__, console, startup
from wheelkiln.errors import ConfigError, WheelkilnError, suggestion

INTERRUPTED = 130

# Each module has `define_COMMAND(parser)`, which adds the options and sets `run`.
_COMMANDS = {
    "init": ("migrating", "write a starting wheelkiln.yaml and noxfile.py"),
    "import-bazelrc": ("migrating", "turn a .bazelrc into configs"),
    "configs": ("configs", "list the configs and variants"),
    "explain": ("configs", "show each setting with its file and line"),
    "plan": ("building", "print every compiler invocation, and run none"),
    "compile": ("building", "compile the extensions and libraries"),
    "wheel": ("building", "build a wheel and enforce its size limit"),
    "sdist": ("building", "build a source distribution"),
    "clean": ("building", "remove build state"),
    "size": ("size", "enforce the size limit and explain a wheel's bytes"),
    "gpus": ("gpus", "say which GPUs a wheel runs on"),
    "fit": ("gpus", "propose capability lists that fit a size limit"),
    "shrink": ("shrink", "make a smaller wheel from a wheel, with no rebuild"),
    "needs": ("needs", "say what a wheel needs in order to load, and what is unmet"),
    "check": ("checks", "apply PyPI's rules and the project's own"),
    "verify": ("checks", "install a wheel into a new environment and test it"),
    "zenodo": ("zenodo", "write and check Zenodo metadata, or deposit files"),
    "publish": ("releasing", "check files and upload them to an index"),
    "index": ("indexing", "write or extend a static package index"),
    "release": ("releasing", "build, check and, if told to, upload a whole release"),
    "matrix": ("releasing", "print the CI matrix of variants and Python versions"),
    "toolchain": ("toolchain", "list and install compilers"),
}
# These find, install or run compilers, or load what those made. Each has its way out.
_NEED_LINUX = {
    "plan": "`wheelkiln explain` shows the settings here.",
    "compile": "",
    "verify": "`wheelkiln check` and `wheelkiln needs` judge a wheel here, without loading it.",
    "release": "`publish`, `index` and `zenodo deposit` upload finished files from here.",
    "toolchain": "",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 0 success, 1 the work failed or a check said no, 2 wrong usage or config."""
    if arguments is None:
        startup.spare_collections()
    console.use_utf8()
    try:
        options = _parse(sys.argv[1:] if arguments is None else arguments)
        status: int | None = options.run(options)
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (WheelkilnError, OSError) as error:
        return console.report(error)
    except KeyboardInterrupt:
        console.note("Interrupted.")
        return INTERRUPTED
    return status or 0


def summary(command: str) -> str:
    text = _COMMANDS[command][1]
    return f"{text[0].upper()}{text[1:]}."


def command_parser(name: str) -> argparse.ArgumentParser:
    from wheelkiln.cli.options import Parser

    parser = Parser(prog=f"wheelkiln {name}", description=summary(name), allow_abbrev=False)
    commands = importlib.import_module(f"wheelkiln.cli.{_COMMANDS[name][0]}")
    getattr(commands, f"define_{name.replace('-', '_')}")(parser)
    return parser


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    top = _top_parser()
    given = top.parse_args(arguments)
    if not given.command:
        top.print_help(sys.stderr)
        raise ConfigError("Name a command.")
    name, *rest = given.command
    if name not in _COMMANDS:
        raise ConfigError(f"{name} is not a command.", suggestion(name, _COMMANDS))
    if not given.root.is_dir():
        raise ConfigError(f"-C {given.root}: there is no such directory.")
    options = command_parser(name).parse_args(rest, argparse.Namespace(root=given.root.resolve()))
    if name in _NEED_LINUX:
        from wheelkiln.platforms import refuse_windows

        refuse_windows(f"`wheelkiln {name}`", _NEED_LINUX[name])
    return options


def _top_parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:<15} {text}" for name, (_, text) in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="wheelkiln",
        usage="wheelkiln [-C DIR] COMMAND ...",
        description="Build and release Python packages with C, C++ and CUDA code.",
        epilog=f"commands:\n{commands}\n\n`wheelkiln COMMAND --help` gives options and examples.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"wheelkiln {__version__}")
    parser.add_argument(
        "-C", dest="root", type=Path, default=Path(), metavar="DIR", help="the project's directory"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser
