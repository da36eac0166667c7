"""Precompiled headers, with gcc and clang, alone and behind a launcher."""

import ctypes
import os
import re

import pytest
from support.project import PYPROJECT
from support.servers import sccache_server
from support.tools import require, with_toolchain

pytestmark = pytest.mark.in_process

CONFIG = """\
libraries:
  a: {shared: true, sources: [c/*.cpp], precompiled_header: c/all.h, exports: [answer]}
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "wheelkiln.yaml": CONFIG,
    "src/demo/__init__.py": "",
    "c/all.h": '#pragma once\n#include "n.h"\n#ifndef K\n#define K 1\n#endif\nenum {ALL = N*K};',
    "c/n.h": "#define N 1",
    "c/a.cpp": '#include "all.h"\nint b();\nextern "C" int answer() { return ALL * 100 + b(); }',
    "c/b.cpp": "int b() { return ALL; }",
}


@pytest.fixture(params=["gcc", "clang"])
def build(project, request):
    """Gives the library's answer, and what the build said."""
    project.write(FILES)
    tools = with_toolchain("cuda-12.9") if request.param == "clang" else {}

    def make(*sets, **env):
        options = (f"--set={text}" for text in (f"host_compiler={request.param}", *sets))
        done = project.run("wheel", *options, env=tools | env)
        library = project.unpack(project.root / done.stdout.strip()) / "demo/liba.so"
        return ctypes.CDLL(library).answer(), done.stderr

    return make


def times_parsed(build, *sets, **env):
    """-H lists each header that the compiler opens."""
    return len(re.findall(r"(?m)^\.+ .*/n\.h$", build("cxxopts=-H", *sets, **env)[1]))


def test_sources_take_the_compiled_form_and_follow_every_change(project, build):
    assert times_parsed(build) == 1
    assert build()[0] == 101
    project.write({"c/n.h": "#define N 2"})
    os.utime(project.root / "c/n.h", (10**9, 10**9))
    assert build()[0] == 202
    os.utime(project.root / "c/n.h")
    project.write({"c/b.cpp": "int b() { return ALL + 1; }"})
    answer, said = build()
    assert answer == 203 and re.findall(r"\] (\w+)", said) == ["compile", "link"]
    assert build("defines=K=3")[0] == 607
    assert build("per_file=[{match: [c/b.cpp], copts: [-DK=4]}]")[0] == 209


def test_the_wheel_is_that_of_a_clean_build(project, build):
    build()
    project.write({"c/n.h": "#define N 2"})
    build()
    (wheel,) = project.root.glob("dist/*/*.whl")
    incremental = wheel.read_bytes()
    project.run("clean")
    build()
    assert wheel.read_bytes() == incremental


def behind_a_launcher(project, build, launcher, env):
    answer, said = build(f"launcher={launcher}", **env)
    assert answer == 101 and "0 hits, 2 misses" in said
    project.run("clean")
    assert "2 hits, 0 misses" in build(f"launcher={launcher}", **env)[1]
    project.write({"c/n.h": "#define N 2"})
    assert build(f"launcher={launcher}", **env)[0] == 202
    assert times_parsed(build, f"launcher={launcher}", **env) == 1


def test_ccache_keeps_the_objects_and_notices_the_header(project, build, tmp_path):
    require("ccache", "apt-get install ccache")
    behind_a_launcher(project, build, "ccache", {"CCACHE_DIR": tmp_path / "cache"})


def test_sccache_keeps_the_objects_and_notices_the_header(project, build, tmp_path):
    with sccache_server(tmp_path / "cache") as env:
        behind_a_launcher(project, build, "sccache", env)


def test_a_header_on_the_search_path_serves_c_too(project):
    config = CONFIG.replace("cpp", "c").replace("c/all.h", "errno.h")
    project.write(FILES | {"wheelkiln.yaml": config, "c/a.c": "int answer(void) { return EPERM; }"})
    assert ctypes.CDLL(project.unpack(project.wheel()) / "demo/liba.so").answer() == 1
