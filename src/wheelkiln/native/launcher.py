"""Compiler caches and distributors: which commands go through them, and what they saved."""

import json
import os
import shutil
from collections.abc import Mapping
from typing import NamedTuple

from wheelkiln import process
from wheelkiln.cache import cached
from wheelkiln.config import settings
from wheelkiln.errors import ConfigError
from wheelkiln.native.build import Build
from wheelkiln.native.plan import LANGUAGES
from wheelkiln.toolchain.compilers import Version, dotted, parse_version
from wheelkiln.toolchain.cudacompilers import Cuda

Command = tuple[str, ...]


class Counts(NamedTuple):
    hits: int
    misses: int


def by_language(build: Build) -> tuple[dict[str, Command], list[str]]:
    """The launcher for each language that it can serve, and why not for the others."""
    if not (named := build.settings[settings.LAUNCHER]):
        return {}, []
    program = os.path.expanduser(named[0])
    folders = os.pathsep.join((*os.get_exec_path(), process.scripts_folder()))
    if not (
        path := shutil.which(build.root / program if "/" in program else program, path=folders)
    ):
        raise ConfigError(
            f"the launcher {named[0]} was not found.",
            build.settings.location(settings.LAUNCHER),
            "Install it (sccache is on PyPI), or remove the setting.",
        )
    launchers = dict.fromkeys(LANGUAGES, (os.path.abspath(path), *named[1:]))
    if build.toolchain.cuda and (reason := _objection(path, build.toolchain.cuda)):
        del launchers["cuda"]
        return launchers, [f"CUDA files are compiled without {named[0]}: {reason}."]
    return launchers, []


def _objection(program: str, cuda: Cuda) -> str:
    name = os.path.basename(program)
    if name == "distcc":
        return "it cannot distribute them"
    if name == "sccache" and not cuda.by_clang and cuda.toolkit.version >= (13, 5):
        version = _version(program)
        if version[:2] <= (0, 16):
            return f"sccache {dotted(version)} fails with nvcc {dotted(cuda.toolkit.version)}"
    return ""


def _version(program: str) -> Version:
    ask = (program, "--version")
    return parse_version(cached(ask, lambda: (process.run(ask).stdout, [program])))


def wake(launcher: Command, env: Mapping[str, str]) -> None:
    """Compilers that start at once would each start an sccache server, and lose its entries."""
    if os.path.basename(launcher[0]) == "sccache":
        # Unlike --start-server, this leaves a running server alone.
        process.run((launcher[0], "--dist-status"), env=env)


def counts(launcher: Command, env: Mapping[str, str]) -> Counts | None:
    """The cache's running totals, if it keeps any."""
    name = os.path.basename(launcher[0])
    if name == "sccache":
        answer = process.run((launcher[0], "--show-stats", "--stats-format=json"), env=env)
        if not answer.status:
            stats = json.loads(answer.stdout)["stats"]
            return Counts(
                *(sum(stats[k]["counts"].values()) for k in ("cache_hits", "cache_misses"))
            )
    if name == "ccache":
        lines = process.run((launcher[0], "--print-stats"), env=env).stdout.splitlines()
        if table := {key: int(number) for key, number in map(str.split, lines)}:
            hits = table["direct_cache_hit"] + table["preprocessed_cache_hit"]
            return Counts(hits, table["cache_miss"])
    return None
