"""Lists the compilers, toolkits, Pythons and toolchains of this machine, as plain data."""

from pathlib import Path
from typing import Any

from wheelkiln.config.settings import CPUS
from wheelkiln.errors import ConfigError
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import BuildEnv, Python
from wheelkiln.toolchain.cuda import toolkits
from wheelkiln.toolchain.hosts.compilers import Compiler, dotted
from wheelkiln.toolchain.hosts.search import Search, find_hosts
from wheelkiln.toolchain.install import recipes
from wheelkiln.toolchain.install.recipes import Recipe
from wheelkiln.toolchain.python import pythons

# One compiler, toolkit, Python or toolchain, as a JSON object.
Entry = dict[str, Any]


def collect(env: BuildEnv) -> dict[str, list[Entry]]:
    """Return all that a build could use or install, as `toolchain list --json` prints it."""
    toolchains = [*recipes.recipes(), *recipes.pythons()]
    return {
        "compilers": _list_compilers(env),
        "toolkits": _list_toolkits(env),
        "pythons": [_describe_python(python) for python in pythons.every(env)],
        "toolchains": [_describe_toolchain(recipe) for recipe in toolchains],
    }


def _list_compilers(env: BuildEnv) -> list[Entry]:
    """Return an entry for each C++ compiler on PATH or in a toolchain, for any architecture."""
    order = [None, *recipes.installed()]
    entries = []
    for cpu in CPUS:
        search = Search(env=env, platform=Platform(cpu=cpu), languages={"c++"}, order=order)
        for host in find_hosts(search):
            entries.append(_describe_compiler(host.main))
    return entries


def _list_toolkits(env: BuildEnv) -> list[Entry]:
    """Return an entry for each CUDA toolkit, only once even if several nvccs lead to it."""
    nvccs = list(toolkits.candidates(env))
    nvccs += [toolkits.nvcc_of(recipe) for recipe in recipes.installed() if recipe.cuda]
    entry_by_root = {}
    for nvcc in nvccs:
        entry = _describe_toolkit(nvcc)
        entry_by_root[entry["root"]] = entry
    return list(entry_by_root.values())


def _describe_compiler(compiler: Compiler) -> Entry:
    """Return the JSON object for a C++ compiler."""
    return {
        "family": compiler.family,
        "version": dotted(compiler.version),
        "cpu": compiler.cpu,
        "glibc": dotted(compiler.glibc),
        "path": compiler.path,
    }


def _describe_toolkit(nvcc: str) -> Entry:
    """Return the JSON object for an nvcc's toolkit: what it can build, or why it is unusable."""
    try:
        toolkit = toolkits.probe(nvcc)
    except ConfigError as error:
        return {"root": str(Path(nvcc).parent.parent), "problem": error.problems[0].message}
    return {
        "root": toolkit.root,
        "version": dotted(toolkit.version),
        "capabilities": [f"sm_{name}" for name in toolkit.architectures],
        "newest_host": toolkit.newest_host,
    }


def _describe_python(python: Python) -> Entry:
    """Return the JSON object for an installation of Python."""
    return {
        "version": str(python.version),
        "release": python.release,
        "has_headers": python.has_headers,
        "path": python.executable,
    }


def _describe_toolchain(recipe: Recipe) -> Entry:
    """Return the JSON object for a toolchain that wheelkiln can install, or has installed."""
    return {
        "name": recipe.name,
        "description": recipe.description,
        "installed": recipe.is_installed,
        "folder": str(recipe.prefix),
    }
