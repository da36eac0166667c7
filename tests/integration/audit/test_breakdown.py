"""The parts that `size` names, judged by strip."""

import pytest
from support.commands import run
from support.reports import report
from support.tools import require
from support.wheels import make_wheel

from wheelkiln.audit.breakdown import break_down_wheel
from wheelkiln.wheel.wheelfile import open_wheel


def test_debug_info_symbols_and_duplicates_are_what_cutting_them_saves(project, tmp_path):
    project.extension('std::regex_match("a", std::regex("a"))', "#include <regex>")
    binary = project.binary(project.wheel("--config=dbg"))
    content = binary.read_bytes()
    run(require("strip", "apt-get install binutils"), binary)
    twice = make_wheel(tmp_path / "a", {"a.so": content, "b.so": content})
    found = report(project, twice)
    stripped = report(project, make_wheel(tmp_path / "b", {"a.so": binary.read_bytes()}))

    saved = found["files"]["a.so"] - stripped["files"]["a.so"]
    assert found["other"]["debug_info"] + found["other"]["symbol_tables"] == pytest.approx(
        saved, rel=0.02
    )
    assert found["other"]["duplicates"] == found["files"]["b.so"]
    assert found["duplicates"] == {"b.so": "a.so"}


def test_a_breakdown_spares_the_open_wheel_from_unpacking_its_binaries_again(project, monkeypatch):
    project.extension("42")
    with open_wheel(project.wheel()) as wheel:
        breakdown = break_down_wheel(wheel, with_dynamic=True)
        monkeypatch.setattr(wheel, "unpacked", lambda *_: pytest.fail("It was unpacked again."))

        assert breakdown.binaries
        assert wheel.binaries == breakdown.binaries
