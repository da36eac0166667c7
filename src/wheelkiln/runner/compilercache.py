"""Starts the compiler cache that the `launcher` setting names, and reports what it saved."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from wheelkiln import console, process
from wheelkiln.planner.plan import Plan

# In their direct modes, ccache and sccache skip the preprocessor if the headers that it read last
# time are the same. They then miss a new header that shadows one, or that __has_include asks for.
_WITHOUT_DIRECT_MODE = {"CCACHE_NODIRECT": "1", "SCCACHE_DIRECT": "false"}
_DIRECT_MODE_VARIABLES = ("CCACHE_DIRECT", *_WITHOUT_DIRECT_MODE)


class _Totals(NamedTuple):
    """How often a compiler cache had an object, and how often not, since it began counting."""

    hits: int
    misses: int


def without_direct_mode(env: process.Changes) -> process.Changes:
    """Return `env` so that compiler caches preprocess each source, unless the user has chosen."""
    if any(name in env or name in os.environ for name in _DIRECT_MODE_VARIABLES):
        return env
    return {**env, **_WITHOUT_DIRECT_MODE}


def start_server(plan: Plan) -> None:
    """Start sccache's server, if sccache is the plan's launcher.

    Compilers that start at once would each start a server, and lose its entries.
    """
    program = _launcher_program(plan)
    if program and os.path.basename(program) == "sccache":
        # Unlike --start-server, this leaves a running server alone.
        process.run((program, "--dist-status"), env=plan.env)


@contextmanager
def reporting_hits(plans: Sequence[Plan]) -> Iterator[None]:
    """Start the plans' compiler cache, and print how many hits and misses it had in the block.

    Nothing is printed if no plan has a launcher, or if the launcher keeps no totals.
    """
    plans_with_launcher = [plan for plan in plans if plan.launchers]
    if not plans_with_launcher:
        yield
        return

    plan = plans_with_launcher[0]
    start_server(plan)
    before = _read_totals(plan)
    yield
    if before is None:
        return
    after = _read_totals(plan)
    if after is not None:
        hits = after.hits - before.hits
        misses = after.misses - before.misses
        console.note(f"Compiler cache: {hits} hits, {misses} misses")


def _launcher_program(plan: Plan) -> str | None:
    """Return the path of the plan's launcher, or None if it has none."""
    commands = list(plan.launchers.values())  # Every language has the same one.
    return commands[0][0] if commands else None


def _read_totals(plan: Plan) -> _Totals | None:
    """Ask the plan's launcher for its running totals. Return None if it keeps none."""
    program = _launcher_program(plan)
    if program is None:
        return None
    name = os.path.basename(program)
    if name == "sccache":
        return _read_sccache_totals(program, plan.env)
    if name == "ccache":
        return _read_ccache_totals(program, plan.env)
    return None


def _read_sccache_totals(program: str, env: process.Changes) -> _Totals | None:
    """Return sccache's hits and misses over all languages, or None if it fails to answer."""
    answer = process.run((program, "--show-stats", "--stats-format=json"), env=env)
    if answer.status:
        return None
    stats = json.loads(answer.stdout)["stats"]
    hits = sum(stats["cache_hits"]["counts"].values())
    misses = sum(stats["cache_misses"]["counts"].values())
    return _Totals(hits, misses)


def _read_ccache_totals(program: str, env: process.Changes) -> _Totals | None:
    """Return ccache's hits and misses, or None if it prints no statistics."""
    answer = process.run((program, "--print-stats"), env=env)
    counters = {}
    for line in answer.stdout.splitlines():
        name, count = line.split()
        counters[name] = int(count)
    if not counters:
        return None
    hits = counters["direct_cache_hit"] + counters["preprocessed_cache_hit"]
    return _Totals(hits, counters["cache_miss"])
