"""Flags for the build machine's own CPU or GPUs, in the commands of other tools."""

import json

import pytest

from wheelkiln.config import Selection
from wheelkiln.pipeline.backends import nativeflags
from wheelkiln.pipeline.cell import load_cell


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("gcc -O3 -march=native -c a.c -o a.o", ["-march=native"]),
        ("gcc -mcpu=native+nosve -c a.c", ["-mcpu=native+nosve"]),
        ("nvcc -Xcompiler=-O3,-march=native -c a.cu", ["-march=native"]),
        ("nvcc --compiler-options ''\"'\"'-march=native'\"'\"'' -c a.cu", ["-march=native"]),
        ("nvcc -arch native -c a.cu", ["-arch=native"]),
        ("clang --offload-arch=native -c a.hip", ["--offload-arch=native"]),
        ("icx -xHost -c a.c", ["-xHost"]),
        ("gcc @outer -c a.c", ["-march=native"]),
        ("nvcc --options-file inner -c a.cu", ["-march=native"]),
        ("gcc -march=native -march=x86-64-v2 -c a.c", []),
        ("gcc -mtune=native -DFLAGS=-march=native -c a.c", []),
        ("Compiler for C supports arguments -march=native: YES", []),
    ],
)
def test_a_printed_command(tmp_path, line, found):
    (tmp_path / "outer").write_text("-O2 @inner @outer")
    (tmp_path / "inner").write_text('"-march=native"\n')
    assert nativeflags.in_printed_line(line, tmp_path) == found


def test_variables(tmp_path):
    variables = {"RUSTFLAGS": "-C target-cpu=native", "NOTE": "-march=native", "CFLAGS": None}
    assert nativeflags.in_variables(variables.items(), tmp_path) == ["target-cpu=native"]


def test_only_what_was_built_counts(tmp_path):
    entry = {"directory": str(tmp_path), "command": "gcc -march=native -o a.o -c a.c"}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    assert nativeflags.in_compile_commands(tmp_path) == []
    (tmp_path / "a.o").touch()
    assert nativeflags.in_compile_commands(tmp_path) == ["-march=native"]


@pytest.mark.parametrize(("switch", "found"), [("on", ["-arch=native"]), ("off", [])])
def test_native_among_the_capabilities(project, switch, found):
    project.extension()
    sets = (f"cuda.enable={switch}", "cuda.capabilities=native")
    assert nativeflags.of_capabilities(load_cell(project.root, Selection(sets=sets))) == found
