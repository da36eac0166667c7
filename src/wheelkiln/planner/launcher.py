"""Compiler caches and distributors: which commands go through them, and what they saved."""

import json
import os
from typing import NamedTuple

from wheelkiln import process
from wheelkiln.config import settings
from wheelkiln.errors import ConfigError
from wheelkiln.planner.build import Build

Command = tuple[str, ...]


class Counts(NamedTuple):
    hits: int
    misses: int


def by_language(build: Build) -> tuple[dict[str, Command], list[str]]:
    """The launcher for each language that it can serve, and why not for the others."""
    if not (named := build.settings[settings.LAUNCHER]):
        return {}, []
    if not (path := build.env.which(named[0], [*build.env.path, process.scripts_directory()])):
        message = f"the launcher {named[0]} was not found."
        hint = "Install it (sccache is on PyPI), or remove the setting."
        raise ConfigError(message, hint, at=build.settings.location(settings.LAUNCHER))
    faults = {language: driver.launcher_fault(path) for language, driver in build.drivers.items()}
    return {language: (path, *named[1:]) for language in faults if not faults[language]}, [
        f"{language.upper()} files are compiled without {named[0]}: {fault}."
        for language, fault in faults.items()
        if fault
    ]


def wake(launcher: Command, env: process.Changes) -> None:
    """Compilers that start at once would each start an sccache server, and lose its entries."""
    if os.path.basename(launcher[0]) == "sccache":
        # Unlike --start-server, this leaves a running server alone.
        process.run((launcher[0], "--dist-status"), env=env)


def counts(launcher: Command, env: process.Changes) -> Counts | None:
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
