"""`plan`, `compile`, `wheel`, `sdist` and `clean`."""

from pathlib import Path

from wheelkiln import console
from wheelkiln.audit import limits
from wheelkiln.cli.options import Options, Parser, selection_of, selections_of
from wheelkiln.pipeline import building, compilation
from wheelkiln.pipeline.artifacts import limit_of
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell, load_buildable, load_cell, resolve_cell
from wheelkiln.runner.ninjafile import command_lines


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
    help = "build for this version of Python, or for `all` of pythons; repeatable"
    parser.add_repeatable("--python X.Y", help)
    parser.add_json()
    examples = ("--variant cuda", "--variant gpu --python all", "--config cuda_clang -o wheelhouse")
    parser.runs(_wheel, *(f"wheel {example}" for example in examples))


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
    directory: Path = options.output or cell.output_directory
    return directory.absolute()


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


def _wheel(options: Options) -> int | None:
    cells = _cells(options)
    cells[0].refuse_compiling_on_windows()
    if options.python or len(cells) > 1:
        from wheelkiln.pipeline import matrix

        cells = matrix.for_pythons_named(cells, options.python)
        if options.output:
            matrix.refuse_one_name(cells)
    cell = cells[0]
    if len(cells) > 1 or options.json or not cell.env.is_python(cell.python) or cell.env.other:
        return _wheels(options, cells)
    wheel = building.make_wheel(cell, _output(options, cell), through_build=options.through_build)
    console.result(str(wheel))
    limits.enforce(wheel, limit_of(cell))
    return None


def _wheels(options: Options, cells: list[Cell]) -> int | None:
    from wheelkiln.pipeline import outcome
    from wheelkiln.pipeline.run import Run, in_order_of

    # Nobody has installed the build's requirements for a Python that wheelkiln only finds.
    provides = options.through_build or not all(cell.env.is_python(cell.python) for cell in cells)
    has_summary = len(cells) > 1 and not options.json
    directory = options.output and options.output.absolute()
    run = Run(len(cells) if has_summary else 0, directory, provides=provides)
    run.make(cells)
    outcomes = in_order_of(cells, run.outcomes)
    if options.json:
        console.result_json({"wheels": [each.as_json() for each in outcomes]})
    else:
        for wheel in filter(None, (each.wheel for each in outcomes)):
            console.result(str(wheel))
    if has_summary:
        outcome.show_summary(outcomes)
        outcome.require_all(outcomes)
    return outcome.exit_code(outcomes)


def _sdist(options: Options) -> None:
    for cell in _cells(options):
        directory = _output(options, cell)
        sdist = backend_of(cell).build_sdist(directory, through_build=options.through_build)
        console.result(str(sdist))


def _clean(options: Options) -> None:
    from wheelkiln.pipeline.cleaning import clean

    for directory in clean(options.root):
        console.result(f"Removed {directory}")
