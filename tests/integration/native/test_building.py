"""C and C++ projects, built with the real compiler."""

import json
import os
import pty
import subprocess
import sys
import zipfile

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG, module_source
from support.tools import exported, require

LIBRARIES = """
libraries:
  base:
    sources: [csrc/a/util.cpp, csrc/plain.c]
    include_dirs: [my includes]
    defines: {REACHES: 100}
    copts: [-DSTAYS]
  upper:
    sources: [csrc/b/util.cpp]
    deps: [base]
extensions:
  demo._core:
    sources: [csrc/module.cpp]
    deps: [upper]
"""


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


def arguments_for(project, source, *selection):
    planned = project.run("plan", "--json", *selection).json
    return next(step["arguments"] for step in planned if step["file"] == source)


@pytest.fixture
def layered(project):
    project.extension("a() + b() + c() + REACHES", '#include "all.h"', config=LIBRARIES)
    project.write(
        {
            "my includes/all.h": 'int a(); int b(); extern "C" int c();',
            "csrc/a/util.cpp": "int a() { return STAYS; }",
            "csrc/b/util.cpp": "int b() { return 10; }",
            "csrc/plain.c": "int c(void) { int class = 1000; return class; }",
        }
    )
    return project


def test_libraries_with_equal_file_names_and_a_space_in_a_directory_link(layered):
    assert layered.python(layered.wheel(), ANSWER) == "1111"
    assert "-DSTAYS" not in arguments_for(layered, "csrc/module.cpp")


def test_compile_commands_are_the_plan_and_each_one_runs(layered):
    planned = layered.run("plan", "--json").json
    assert not (layered.root / "build").exists()
    layered.run("compile")

    (written,) = layered.root.glob("build/default-cp*/compile_commands.json")
    assert json.loads(written.read_text()) == planned
    run(*planned[0]["arguments"], cwd=planned[0]["directory"])


def test_only_what_changed_is_compiled_again(layered):
    layered.run("compile")
    assert "compile csrc" not in layered.run("compile").stderr
    layered.write({"csrc/b/util.cpp": "int b() { return 20; }"})
    said = layered.run("compile").stderr
    assert said.count("] compile") == 1
    assert "csrc/b/util.cpp" in said


def test_a_deleted_source_and_a_renamed_extension_leave_the_wheel(project):
    config = "extensions: {demo.NAME: {sources: [csrc/*.cpp]}}"
    project.extension("count", "int count = 0;", config=config.replace("NAME", "_core"))
    project.write({"csrc/old.cpp": "extern int count; static int once = ++count;"})
    assert project.python(project.wheel(), ANSWER) == "1"

    (project.root / "csrc/old.cpp").unlink()
    assert project.python(project.wheel(), ANSWER) == "0"

    project.write({"wheelkiln.yaml": config.replace("NAME", "_new")})
    project.write({"csrc/module.cpp": module_source(name="_new")})
    assert [n.partition(".")[0] for n in members(project.wheel()) if ".so" in n] == ["demo/_new"]


def test_when_and_per_file(project):
    config = f"""{CONFIG}\
    when:
      dbg: {{defines: {{WHEN_DBG: 1}}}}
      not dbg: {{defines: {{WHEN_NOT: 1}}}}
      extra: {{sources: [csrc/extra.cpp]}}
defaults:
  per_file: [{{match: [extra.cpp], copts: [-O3]}}, {{regex: modul, copts: [-Os]}}]
"""
    project.extension(config=config)
    project.write({"configs/extra.yaml": "", "csrc/extra.cpp": ""})

    debugging = arguments_for(project, "csrc/module.cpp", "--config=opt", "--config=dbg")
    assert {"-DWHEN_DBG=1", "-Os", "-g"} <= set(debugging)
    assert not {"-DWHEN_NOT=1", "-O2", "-O3", "-DNDEBUG"} & set(debugging)
    extra = arguments_for(project, "csrc/extra.cpp", "--config=extra")
    assert [flag for flag in extra if flag.startswith("-O")][-1] == "-O3"
    assert "-DWHEN_NOT=1" in extra


def test_a_failure_shows_the_compilers_words_and_the_command(project):
    project.extension("no_such_name")
    said = project.run("wheel", status=1).stderr
    assert "no_such_name" in said
    assert "-c csrc/module.cpp" in said
    assert not list(project.root.rglob("*.whl"))


def test_a_module_under_the_wrong_name_does_not_link(project):
    project.extension(config=CONFIG.replace("_core", "_other"))
    assert "must end in that of its PyInit_" in project.run("wheel", status=1).stderr


def test_a_terminal_gets_one_changing_line(project):
    project.extension()
    screen, terminal = pty.openpty()
    command = (sys.executable, "-m", "wheelkiln", "compile")
    subprocess.run(
        command, cwd=project.root, stderr=terminal, stdout=subprocess.DEVNULL, check=True
    )
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "[1/2] compile csrc/module.cpp" in shown
    assert "\n" not in shown[shown.index("[1/2]") :]


@pytest.mark.parametrize(
    ("extra", "env", "said"),
    [
        ("    include_dirs: [nowhere]", {}, ["wheelkiln.yaml:4", "does not exist"]),
        ("    deps: [pybind1]", {}, ["wheelkiln.yaml:4", "Did you mean pybind11?"]),
        ("    deps: [cublas]", {}, ["wheelkiln.yaml:4", "--config cuda"]),
        ("    deps: [tensorrt]", {}, ["wheelkiln.yaml:4", "--config tensorrt"]),
        ("    when: {opt: {sources: [csrc/*.cc]}}", {}, ["wheelkiln.yaml:4", "matches no file"]),
        ("    when: {opt: {sources: [k.cu]}}", {}, ["wheelkiln.yaml:4", "k.cu needs CUDA"]),
        ("    when: {cdua: {}}", {}, ["wheelkiln.yaml:4", "Did you mean cuda?"]),
        ("    deps: [a]\nlibraries: {a: {deps: [b]}, b: {deps: [a]}}", {}, ["a -> b", "b -> a"]),
        ("", {"CXX": "g++-99"}, ["$CXX", "g++-99 was not found"]),
        ("", {"CXX": "true"}, ["$CXX", "not a working gcc or clang"]),
        ("", {"PATH": "/nowhere"}, ["no C++ compiler", "toolchain install cpu"]),
        ("defaults: {toolchain: cpu}", {}, ["wheelkiln.yaml:4", "toolchain install cpu"]),
        (
            "    copts: [-arch=sm_50]\ndefaults:\n  cuda.capabilities: [sm_80]",
            {},
            ["wheelkiln.yaml:4", "wheelkiln.yaml:6"],
        ),
    ],
)
@pytest.mark.in_process
def test_a_build_that_cannot_work_is_refused_before_it_starts(project, extra, env, said):
    project.extension(config=CONFIG + extra)
    project.write({"k.cu": ""})
    message = project.run("wheel", env=env, status=2).stderr
    assert [words for words in said if words not in message] == []
    assert not (project.root / "build").exists()


def test_a_variable_that_overrides_a_file_is_announced(project):
    project.extension(config=CONFIG + "defaults: {cxx: c++}")
    said = project.run("plan", env={"CXX": "g++"}).stderr
    assert "$CXX overrides cxx from wheelkiln.yaml:4" in said


def test_a_shared_library_is_found_beside_its_extension(project):
    config = f"""{CONFIG}    deps: [twice]
libraries:
  twice: {{sources: [csrc/twice.c], shared: true, exports: [twice]}}
"""
    project.extension("twice(21)", 'extern "C" int twice(int);', config=config)
    project.write({"csrc/twice.c": "int two = 2; int twice(int n) { return two * n; }"})
    wheel = project.wheel()

    assert project.python(wheel, ANSWER) == "42"
    assert exported(project.unpack(wheel) / "demo/libtwice.so") == {"twice"}


def test_thousands_of_objects_link_through_a_response_file(project):
    directory = "csrc/" + "/".join(["long" * 50] * 4)
    project.extension("count", "int count = 0;", config=CONFIG.replace("module", "**/*"))
    source = "extern int count; static int once = ++count;"
    project.write({f"{directory}/{number}.cpp": source for number in range(40)})
    assert ".objects" in project.run("plan").stdout
    assert project.python(project.wheel(), ANSWER) == "40"


def test_clean_removes_only_what_wheelkiln_made(project):
    project.extension()
    wheel = project.wheel()
    project.write({"build/mine/notes.txt": "keep"})
    project.run("clean")
    assert [path.name for path in (project.root / "build").iterdir()] == ["mine"]
    assert wheel.exists()


def test_pkg_config_supplies_a_system_library(project):
    require("pkg-config", "apt-get install pkg-config")
    project.extension("FROM_PC", config=CONFIG + "    deps: [answers]")
    project.write({"pc/answers.pc": "Name: a\nDescription: a\nVersion: 1\nCflags: -DFROM_PC=7\n"})
    assert project.python(project.wheel(env={"PKG_CONFIG_PATH": "pc"}), ANSWER) == "7"
