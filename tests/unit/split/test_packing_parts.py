"""Items go into as few parts as hold them, and the import check goes where Python allows it."""

import ast
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wheelkiln.split.importcheck import with_check
from wheelkiln.split.packing import pack

ROOM = 20


def fewest_by_trying_all(sizes, main_room):
    for count in range(len(sizes) + 1):
        rooms = [ROOM] * count + [main_room]
        for places in product(range(count + 1), repeat=len(sizes)):
            loads = [0] * len(rooms)
            for size, place in zip(sizes, places, strict=True):
                loads[place] += size
            if all(load <= room for load, room in zip(loads, rooms, strict=True)):
                return count
    raise AssertionError


@settings(deadline=None)
@given(st.lists(st.integers(1, ROOM), max_size=5), st.integers(0, ROOM))
def test_no_packing_has_fewer_parts(sizes, main_room):
    sizes.sort(reverse=True)
    parts = pack(sizes, ROOM, main_room)
    moved = [position for part in parts for position in part]
    assert len(moved) == len(set(moved))
    assert all(sum(sizes[position] for position in part) <= ROOM for part in parts)
    assert sum(sizes) - sum(sizes[position] for position in moved) <= main_room
    assert len(parts) == fewest_by_trying_all(sizes, main_room)


def test_first_fit_is_not_the_last_word():
    assert len(pack([8, 8, 6, 6, 6, 6], ROOM, ROOM)) == 1


def test_the_parts_do_not_follow_small_changes_of_the_main_wheel():
    sizes = list(range(100, 0, -1))
    assert len({str(pack(sizes, 2000, room)) for room in range(1100, 1900, 50)}) == 1


def test_what_fits_nowhere_has_no_packing():
    assert pack([21], ROOM, 10) is None and pack([1], ROOM, -1) is None


@pytest.mark.parametrize(
    "source",
    [
        b"",
        b"# only a comment",
        b"import os",
        b"x\n",
        b'"""Doc."""',
        b'("Doc."\n "More.")\nimport os\n',
        b'#!/bin/python\n"""Doc.\nimport x\n"""\nfrom __future__ import (\n annotations,\n)\nx\n',
        b"\xef\xbb\xbfimport os\r\n",
        b'\xef\xbb\xbf"""Doc."""\r\nif True:\r\n    pass\r\n',
        b'# coding: latin-1\n"""\xe9"""\n@staticmethod\ndef f(): pass\n',
        b"from os import path\n",
        b'(("Doc."))\nfrom __future__ import annotations\n',
    ],
)
def test_the_check_is_the_first_code_and_all_else_stays(source):
    old, new = ast.parse(source), ast.parse(with_check(source, "_demo_parts"))
    compile(new, "module", "exec")
    assert ast.get_docstring(new) == ast.get_docstring(old)
    statements = [ast.unparse(each) for each in new.body]
    position = statements.index("import _demo_parts")
    assert all(each.startswith(("'", "from __future__")) for each in statements[:position])
    del statements[position : position + 2]
    assert statements == [ast.unparse(each) for each in old.body]


def test_a_module_for_a_later_python_gets_the_check_too():
    assert with_check(b"lazy import os\n$ ?", "_x").startswith(b"import _x")


@pytest.mark.parametrize("source", [b"# \xff\n", b"# coding: none\n", b'"""Doc.'])
def test_a_module_that_nobody_can_import_stays_as_it_is(source):
    assert with_check(source, "_x") == source
