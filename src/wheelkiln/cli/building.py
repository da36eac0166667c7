"""`plan`, `compile`, `wheel`, `sdist` and `clean`."""

import argparse
from pathlib import Path

from wheelkiln import console
from wheelkiln.audit import limits
from wheelkiln.cli.options import add_examples, add_json, add_selection, selection_of
from wheelkiln.native.ninjafile import command_line
from wheelkiln.pipeline import building, compilation
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell, load_cell


def define_plan(parser: argparse.ArgumentParser) -> None:
    _add_build_options(parser)
    add_json(parser)
    add_examples(parser, "plan --variant cuda", "plan --json > compile_commands.json")
    parser.set_defaults(run=_plan)


def define_compile(parser: argparse.ArgumentParser) -> None:
    _add_build_options(parser)
    add_examples(
        parser, "compile --config dbg", "compile --variant cuda --set cuda.capabilities=native"
    )
    parser.set_defaults(run=_compile)


def define_wheel(parser: argparse.ArgumentParser) -> None:
    _add_build_options(parser)
    _add_output(parser)
    parser.add_argument("--python", metavar="X.Y", help="build with this version of Python")
    add_examples(parser, "wheel --variant cuda", "wheel --config cuda_clang -o wheelhouse")
    parser.set_defaults(run=_wheel)


def define_sdist(parser: argparse.ArgumentParser) -> None:
    _add_build_options(parser)
    _add_output(parser)
    add_examples(parser, "sdist", "sdist --variant cuda")
    parser.set_defaults(run=_sdist)


def define_clean(parser: argparse.ArgumentParser) -> None:
    add_examples(parser, "clean")
    parser.set_defaults(run=_clean)


def _add_build_options(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument(
        "--through-build",
        action="store_true",
        help="provide missing build requirements and go through `build`, as the nox sessions do",
    )


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="where it goes (default: dist/<selection>/)",
    )


def _cell(options: argparse.Namespace) -> Cell:
    return load_cell(options.root, selection_of(options))


def _output(options: argparse.Namespace, cell: Cell) -> Path:
    folder: Path = options.output or cell.output_folder
    return folder.absolute()


def _plan(options: argparse.Namespace) -> int | None:
    cell, command = _cell(options), ("plan", "--json") if options.json else ("plan",)
    status = building.run_with_requirements(cell, *command) if options.through_build else None
    if status is None:
        compilation.announce(cell, plan := compilation.plan(cell))
        if options.json:
            console.result_json(plan.compile_commands())
        else:
            console.result("\n".join(command_line(plan, step) for step in plan.steps))
    return status


def _compile(options: argparse.Namespace) -> int | None:
    cell = _cell(options)
    status = building.run_with_requirements(cell, "compile") if options.through_build else None
    for path in building.make_binaries(cell) if status is None else ():
        console.result(str(path))
    return status


def _wheel(options: argparse.Namespace) -> None:
    cell = _cell(options)
    folder = _output(options, cell)
    if options.python and not cell.env.is_python(options.python):
        wheel = building.make_wheel_apart(cell._replace(python=options.python), folder, cell.root)
        console.result(str(wheel))  # That process has enforced the limit.
        return
    wheel = building.make_wheel(cell, folder, through_build=options.through_build)
    console.result(str(wheel))
    limits.enforce(wheel, limits.Limit.of(cell.settings))


def _sdist(options: argparse.Namespace) -> None:
    cell = _cell(options)
    sdist = backend_of(cell).build_sdist(
        _output(options, cell), through_build=options.through_build
    )
    console.result(str(sdist))


def _clean(options: argparse.Namespace) -> None:
    for folder in compilation.clean(options.root):
        console.result(f"Removed {folder}")
