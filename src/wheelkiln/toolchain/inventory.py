"""All the compilers and toolkits on this machine, as plain data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheelkiln.config.settings import CPUS
from wheelkiln.errors import ConfigError
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import BuildEnv, Python
from wheelkiln.toolchain.cuda import toolkits
from wheelkiln.toolchain.hosts import search as hosts
from wheelkiln.toolchain.hosts.compilers import Compiler, dotted
from wheelkiln.toolchain.install import recipes
from wheelkiln.toolchain.python import pythons


def take(env: BuildEnv) -> dict[str, list[dict[str, Any]]]:
    origins = [None, *recipes.installed()]
    searches = (hosts.Search(env, Platform(cpu), {"c++"}, origins) for cpu in CPUS)
    return {
        "compilers": [
            _compiler(host.main) for search in searches for host in hosts.find_hosts(search)
        ],
        "toolkits": list({entry["root"]: entry for entry in _toolkits(env)}.values()),
        "pythons": [_python(python) for python in pythons.every(env)],
        "toolchains": [_recipe(recipe) for recipe in (*recipes.recipes(), *recipes.pythons())],
    }


def _compiler(compiler: Compiler) -> dict[str, Any]:
    facts = {"family": compiler.family, "version": dotted(compiler.version), "cpu": compiler.cpu}
    return facts | {"glibc": dotted(compiler.glibc), "path": compiler.path}


def _python(python: Python) -> dict[str, Any]:
    facts = {"version": str(python.version), "release": python.release}
    return facts | {"has_headers": python.has_headers, "path": python.executable}


def _recipe(recipe: recipes.Recipe) -> dict[str, Any]:
    state = {"installed": recipe.is_installed, "folder": str(recipe.prefix)}
    return {"name": recipe.name, "description": recipe.description, **state}


def _toolkits(env: BuildEnv) -> Iterator[dict[str, Any]]:
    own = (str(recipe.prefix / "bin/nvcc") for recipe in recipes.installed() if recipe.cuda)
    for nvcc in (*toolkits.candidates(env), *own):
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
