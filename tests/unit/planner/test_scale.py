"""The work of planning grows with the plan. It is counted in lines of Python run, not timed."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.systems import compiling

from wheelkiln.config import Target
from wheelkiln.errors import Located, Location
from wheelkiln.planner.graph import Graph


def chain(length, keys="", extensions=1):
    libraries = "".join(
        f"  l{n}: {{sources: [a.c], deps: [{f'l{n + 1}' if n < length else 'openmp'}], {keys}}}\n"
        for n in range(1, length + 1)
    )
    modules = "".join(
        f"  demo._m{n}: {{sources: [m.cpp], deps: [top]}}\n" for n in range(extensions)
    )
    return f"libraries:\n  top: {{shared: true, deps: [l1]}}\n{libraries}extensions:\n{modules}"


def generated_chain(length):
    files = "".join(f"  g{n}.h: {{template: inc/a.h}}\n" for n in range(length))
    return f"{chain(length, 'include_dirs: [inc]')}generate:\n{files}"


def lines_run(function):
    count = 0

    def trace(_frame, _event, _argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(lambda frame, *_: trace if "/planner/" in frame.f_code.co_filename else None)
    try:
        function()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize(
    "config",
    [
        chain,
        lambda length: chain(length, "include_dirs: [inc], defines: {A: 1}, copts: [-Wall]"),
        lambda length: chain(length, "forbid_deps: [cuda]"),
        lambda length: chain(length, extensions=length),
        generated_chain,
    ],
    ids=["plain", "inherited", "forbidding", "many extensions", "generated"],
)
@compiling
def test_five_times_the_libraries_take_five_times_the_work(plan, config):
    short, long = (lines_run(lambda n=n: plan(config(n))) for n in (20, 100))
    assert 3 * short < long < 5.5 * short


@given(st.lists(st.lists(st.integers(1, 7), max_size=4), min_size=1, max_size=9))
def test_what_is_inherited_comes_in_the_order_of_a_breadth_first_walk(steps):
    here = Location("wheelkiln.yaml")
    deps = [[n + step for step in own if n + step < len(steps)] for n, own in enumerate(steps)]
    graph = Graph(
        Target(str(n), here, False, deps=tuple(Located(str(dep), here) for dep in own))
        for n, own in enumerate(deps)
    )
    walk = [0]
    for n in walk:
        walk += [dep for dep in dict.fromkeys(deps[n]) if dep not in walk]

    inherited = graph.inherited(graph.targets["0"], lambda t: [t.name, int(t.name) % 3])
    assert inherited == list(dict.fromkeys(item for n in walk for item in (str(n), n % 3)))
