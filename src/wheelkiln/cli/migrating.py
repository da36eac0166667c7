"""`init` and `import-bazelrc`."""

from pathlib import Path

from wheelkiln import console
from wheelkiln.cli.options import Options, Parser


def define_init(parser: Parser) -> None:
    help = "also write a CI pipeline"
    parser.add_argument("--ci", nargs="?", const="github", choices=("github", "gitlab"), help=help)
    parser.add_switch("--take-over", "replace the project's build backend with wheelkiln's")
    parser.add_argument(
        "--url", help="where builds get wheelkiln (default: where this one came from)"
    )
    parser.runs(_init, "init", "init --take-over --ci gitlab")


def define_import_bazelrc(parser: Parser) -> None:
    parser.add_value("file FILE", "its directory counts as %%workspace%%", type=Path)
    parser.add_switch("--force", "replace configs that exist")
    parser.add_json()
    parser.runs(_import_bazelrc, "import-bazelrc .bazelrc")


def _init(options: Options) -> None:
    from wheelkiln.migrate.init import start

    states = start(options.root, ci=options.ci, url=options.url, takes_over=options.take_over)
    console.result("\n".join(f"{name}: {state}" for name, state in states.items()))
    console.note("Read wheelkiln.yaml, and then run nox.")


def _import_bazelrc(options: Options) -> None:
    from wheelkiln.migrate.bazelrc.importing import import_bazelrc

    imported = import_bazelrc(options.root, options.file, force=options.force)
    if options.json:
        left = [
            {"place": str(x.location), "text": x.text, "reason": x.reason}
            for x in imported.leftovers
        ]
        console.result_json(
            {"configs": list(imported.files), "flattened": imported.flattened, "left_out": left}
        )
        return
    for item in imported.leftovers:
        console.result(console.printable(f"{item.location}: {item.text} {item.reason}"))
    console.result(
        f"Wrote {len(imported.files)} configs, {len(imported.flattened)} of them flattened."
        f" {len(imported.leftovers)} things are left out, and kept as comments."
    )
    if imported.base:
        console.result(f"For the unconditional lines, add defaults: {{uses: [{imported.base}]}}")
    console.result("Where nothing sets a mode, it is opt here, and fastbuild in Bazel.")
