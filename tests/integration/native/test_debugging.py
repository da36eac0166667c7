"""What dbg and opt wheels hold, judged by gdb and readelf."""

import sys
import zipfile

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG
from support.tools import exported, readelf, require

DEBUGGED = (
    "int __attribute__((noinline)) triple(int n) {\n  int tripled = n * 3;\n  return tripled;\n}\n"
)


@pytest.fixture
def debugged(project):
    project.extension("triple(14)", "int triple(int);", config=CONFIG.replace("module", "*"))
    project.write({"csrc/triple.cpp": DEBUGGED})
    return project


def gdb(directory, *commands):
    options = [
        word for command in ("set breakpoint pending on", *commands) for word in ("-ex", command)
    ]
    program = require("gdb", "apt-get install gdb")
    return run(
        program, "-batch", "-nx", *options, "--args", sys.executable, "-c", ANSWER, cwd=directory
    ).stdout


def test_gdb_stops_in_a_dbg_wheel_and_shows_source_and_locals(debugged):
    shown = gdb(
        debugged.unpack(debugged.wheel("--config=dbg")), "break triple.cpp:3", "run", "info locals"
    )
    assert "return tripled;" in shown
    assert "tripled = 42" in shown


def test_per_file_limits_debug_info(debugged):
    wheel = debugged.wheel("--config=dbg", "--set=per_file=[{exclude: triple.cpp, copts: -g0}]")
    units = readelf(debugged.binary(wheel), "--debug-dump=info", "--dwarf-depth=1")
    assert "triple.cpp" in units
    assert "module.cpp" not in units


def test_an_opt_wheel_is_stripped_and_its_archive_serves_gdb(debugged, tmp_path):
    for selection in ((), ("--set=debug_archive=true",)):
        wheel = debugged.wheel(*selection)
        sections = readelf(debugged.binary(wheel), "-S")
        assert ".symtab" not in sections
        assert ".debug_" not in sections
        assert exported(debugged.binary(wheel)) == {"PyInit__core"}
    with zipfile.ZipFile(wheel.with_suffix(".debug.zip")) as archive:
        archive.extractall(tmp_path / "debug")
    shown = gdb(
        debugged.unpack(wheel), f"set debug-file-directory {tmp_path}/debug", "break triple", "run"
    )
    assert "triple (n=" in shown
    assert "csrc/triple.cpp" in shown
