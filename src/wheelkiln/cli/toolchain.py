"""`toolchain list` and `toolchain install`."""

from collections.abc import Iterator
from typing import Any

from wheelkiln import console
from wheelkiln.cli.options import Options, Parser
from wheelkiln.errors import ConfigError
from wheelkiln.toolchain import inventory
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.install import recipes


def define_toolchain(parser: Parser) -> None:
    actions = parser.add_subparsers(required=True, metavar="{list,install}")
    listing = actions.add_parser("list", help="show the compilers and Pythons found")
    listing.add_json()
    listing.runs(_list, "toolchain list")
    install = actions.add_parser("install", help="download a toolchain into the cache directory")
    install.add_value("names NAME", "as `toolchain list` shows it", nargs="*")
    install.add_switch("--needed", "install all that the project's variants and pythons lack")
    install.add_repeatable("--variant NAME", "with --needed: only for this variant; repeatable")
    install.add_switch("--dry-run", "with --needed: say what would be fetched, and stop")
    install.runs(_install, "toolchain install --needed", "toolchain install cuda-12.9 python-3.14t")
    parser.runs(None, "toolchain list", "toolchain install cuda-12.9")


def _list(options: Options) -> None:
    found = inventory.take(BuildEnv.current(options.root))
    if options.json:
        console.result_json(found)
    else:
        console.result("\n".join(_lines(found)))


def _lines(found: dict[str, list[dict[str, Any]]]) -> Iterator[str]:
    yield "C and C++ compilers:" if found["compilers"] else "No C++ compiler was found."
    for entry in found["compilers"]:
        yield "  {family} {version} for {cpu} and glibc {glibc}: {path}".format(**entry)
    yield "CUDA toolkits:" if found["toolkits"] else "No CUDA toolkit was found."
    for entry in found["toolkits"]:
        if "problem" in entry:
            yield f"  unusable: {entry['problem']}"
        else:
            hosts = " or ".join(f"{name} {newest}" for name, newest in entry["newest_host"].items())
            yield f"  CUDA {entry['version']}, over at most {hosts}: {entry['root']}"
            yield f"    builds {' '.join(entry['capabilities'])}"
    yield "Pythons:"
    for entry in found["pythons"]:
        lack = "" if entry["has_headers"] else ", without its headers"
        yield f"  {entry['version']:<6} {entry['release']}{lack}: {entry['path']}"
    yield "Toolchains, for `wheelkiln toolchain install NAME`:"
    for entry in found["toolchains"]:
        yield f"  {entry['name']:<14} {entry['description']}{' (installed)' * entry['installed']}"
    yield "  python-X.Y     any Python of conda-forge, such as python-3.13 or python-3.14t"


def _install(options: Options) -> None:
    if options.needed == bool(options.names):
        raise ConfigError(
            "Give either the names of toolchains or --needed.",
            "`wheelkiln toolchain list` shows the names.",
        )
    if options.needed:
        from wheelkiln.pipeline.cell import load_buildable
        from wheelkiln.pipeline.provisioning import install_needed

        install_needed(load_buildable(options.root), options.variant, dry_run=options.dry_run)
        return
    if options.variant or options.dry_run:
        raise ConfigError("--variant and --dry-run go with --needed, and not with names.")
    from wheelkiln.toolchain.install import provision

    running = BuildEnv.current(options.root).python
    for recipe in [r for name in options.names for r in recipes.to_install(name, running)]:
        provision.install(recipe)
        console.result(f"{recipe.name} is installed in {recipe.prefix}")
