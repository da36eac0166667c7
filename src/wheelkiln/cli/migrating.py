"""`init` and `import-bazelrc`."""

import argparse
from pathlib import Path

from wheelkiln import console
from wheelkiln.cli.options import add_examples, add_json


def define_init(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ci",
        nargs="?",
        const="github",
        choices=("github", "gitlab"),
        help="also write a CI pipeline",
    )
    parser.add_argument(
        "--take-over",
        action="store_true",
        help="replace the project's build backend with wheelkiln's",
    )
    parser.add_argument(
        "--url", help="where builds get wheelkiln (default: where this one came from)"
    )
    add_examples(parser, "init", "init --take-over --ci gitlab")
    parser.set_defaults(run=_init)


def define_import_bazelrc(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="its folder counts as %%workspace%%"
    )
    parser.add_argument("--force", action="store_true", help="replace configs that exist")
    add_json(parser)
    add_examples(parser, "import-bazelrc .bazelrc")
    parser.set_defaults(run=_import_bazelrc)


def _init(options: argparse.Namespace) -> None:
    from wheelkiln.migrate.init import start

    states = start(options.root, ci=options.ci, url=options.url, takes_over=options.take_over)
    console.result("\n".join(f"{name}: {state}" for name, state in states.items()))
    console.note("Read wheelkiln.yaml, and then run nox.")


def _import_bazelrc(options: argparse.Namespace) -> None:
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
