"""`plan`, `compile`, `wheel`, `sdist` and `clean`."""

from pathlib import Path

from wheelkiln import console
from wheelkiln.audit import limits
from wheelkiln.cli.options import Options, Parser, selection_of, selections_of
from wheelkiln.native.ninjafile import command_lines
from wheelkiln.pipeline import building, compilation
from wheelkiln.pipeline.artifacts import limit_of
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell, load_buildable, load_cell, resolve_cell


def define_plan(parser: Parser) -> None:
    _add_build_options(parser)
    parser.add_json()
    parser.runs(_plan, "plan --variant cuda", "plan --json > compile_commands.json")


def define_compile(parser: Parser) -> None:
    _add_build_options(parser)
    parser.runs(
        _compile, "compile --config dbg", "compile --variant cuda --set cuda.capabilities=native"
    )


def define_wheel(parser: Parser) -> None:
    _add_build_options(parser)
    _add_output(parser)
    parser.add_value("--python X.Y", "build with this version of Python")
    parser.runs(_wheel, "wheel --variant cuda", "wheel --config cuda_clang -o wheelhouse")


def define_sdist(parser: Parser) -> None:
    _add_build_options(parser)
    _add_output(parser)
    parser.runs(_sdist, "sdist", "sdist --variant cuda")


def define_clean(parser: Parser) -> None:
    parser.runs(_clean, "clean")


def _add_build_options(parser: Parser) -> None:
    parser.add_selection()
    parser.add_switch(
        "--through-build",
        "provide missing build requirements and go through `build`, as the nox sessions do",
    )


def _add_output(parser: Parser) -> None:
    parser.add_value("-o --output DIR", "where it goes (default: dist/<selection>/)", type=Path)


def _cell(options: Options) -> Cell:
    return load_cell(options.root, selection_of(options))


def _cells(options: Options) -> list[Cell]:
    project = load_buildable(options.root)
    return [resolve_cell(project, selection) for selection in selections_of(options, project)]


def _output(options: Options, cell: Cell) -> Path:
    folder: Path = options.output or cell.output_folder
    return folder.absolute()


def _plan(options: Options) -> int | None:
    cells = [_cell(options)] if options.json else _cells(options)  # An editor wants one build.
    return next(filter(None, (_plan_one(options, cell) for cell in cells)), None)


def _plan_one(options: Options, cell: Cell) -> int | None:
    command = ("plan", "--json") if options.json else ("plan",)
    status = building.run_with_requirements(cell, *command) if options.through_build else None
    if status is None:
        compilation.announce(cell, plan := compilation.plan(cell))
        if options.json:
            console.result_json(plan.compile_commands())
        else:
            console.result("\n".join(command_lines(plan)))
    return status


def _compile(options: Options) -> int | None:
    return next(filter(None, (_compile_one(options, cell) for cell in _cells(options))), None)


def _compile_one(options: Options, cell: Cell) -> int | None:
    status = building.run_with_requirements(cell, "compile") if options.through_build else None
    for path in building.make_binaries(cell) if status is None else ():
        console.result(str(path))
    return status


def _wheel(options: Options) -> None:
    cell = _cell(options)
    folder = _output(options, cell)
    if options.python and not cell.env.is_python(options.python):
        wheel = building.make_wheel_apart(cell._replace(python=options.python), folder, cell.root)
        console.result(str(wheel))  # That process has enforced the limit.
        return
    wheel = building.make_wheel(cell, folder, through_build=options.through_build)
    console.result(str(wheel))
    limits.enforce(wheel, limit_of(cell))


def _sdist(options: Options) -> None:
    for cell in _cells(options):
        folder = _output(options, cell)
        sdist = backend_of(cell).build_sdist(folder, through_build=options.through_build)
        console.result(str(sdist))


def _clean(options: Options) -> None:
    from wheelkiln.pipeline.cleaning import clean

    for folder in clean(options.root):
        console.result(f"Removed {folder}")
