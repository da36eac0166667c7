"""All the compilers and toolkits on this machine, as plain data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheelkiln.config.settings import CPUS
from wheelkiln.errors import ConfigError
from wheelkiln.toolchain import hosts, installed, interpreter, toolkits
from wheelkiln.toolchain.compilers import dotted


def take(root: Path) -> dict[str, list[dict[str, Any]]]:
    origins = [None, *installed.installed()]
    found = (
        host.main for cpu in CPUS for host in hosts.found(hosts.Search(root, cpu, {"c++"}, origins))
    )
    return {
        "compilers": [
            {
                "family": c.family,
                "version": dotted(c.version),
                "cpu": c.cpu,
                "glibc": dotted(c.glibc),
                "path": c.path,
            }
            for c in found
        ],
        "toolkits": list({entry["root"]: entry for entry in _toolkits()}.values()),
        "toolchains": [
            {
                "name": r.name,
                "description": r.description,
                "installed": r.is_installed,
                "folder": str(r.prefix),
            }
            for r in installed.recipes()
        ],
    }


def _toolkits() -> Iterator[dict[str, Any]]:
    own = (str(recipe.prefix / "bin/nvcc") for recipe in installed.installed() if recipe.cuda)
    for nvcc in (*toolkits.candidates(interpreter.site_folders()), *own):
        try:
            toolkit = toolkits.probe(nvcc)
        except ConfigError as error:
            yield {"root": str(Path(nvcc).parents[1]), "problem": error.problems[0].message}
        else:
            yield {
                "root": toolkit.root,
                "version": dotted(toolkit.version),
                "capabilities": [f"sm_{name}" for name in toolkit.architectures],
                "newest_host": toolkit.newest_host,
            }
