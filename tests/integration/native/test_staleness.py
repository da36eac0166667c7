"""A second build gives what a clean one would, and does no more than it must."""

import ctypes
import os
import re
import shutil
import sys

import pytest
from support.commands import run
from support.project import PYPROJECT
from support.tools import require

pytestmark = pytest.mark.in_process

OLD = (10**9, 10**9)


def library(project, source, target="", rest="", files=None):
    """A C library whose answer() returns the last line of `source`."""
    head, _, value = source.rpartition("\n")
    config = f"libraries: {{a: {{shared: true, sources: [c/*.c], {target}}}}}\n{rest}"
    project.write(
        {
            "pyproject.toml": PYPROJECT,
            "wheelkiln.yaml": config,
            "src/demo/__init__.py": "",
            "c/a.c": f"{head}\nint answer(void) {{ return {value}; }}\n",
            **(files or {}),
        }
    )


def answer(project, **env):
    return ctypes.CDLL(project.unpack(project.wheel(env=env)) / "demo/liba.so").answer()


def steps_run(project, **env):
    return sorted(re.findall(r"(?m)^\[\d+/\d+\] (.*)", project.run("wheel", env=env).stderr))


def shell(project, script):
    run("sh", "-ec", script, cwd=project.root)


def test_a_header_replaced_by_an_older_file(project):
    library(project, '#include "n.h"\nN', files={"c/n.h": "#define N 1"})
    assert answer(project) == 1
    project.write({"c/n.h": "#define N 2"})
    os.utime(project.root / "c/n.h", OLD)
    assert answer(project) == 2


@pytest.mark.parametrize(
    ("include", "first", "shadow", "target"),
    [
        ("<n.h>", "far/n.h", "near/n.h", "include_dirs: [near, far]"),
        ("<x/y/n.h>", "far/x/y/n.h", "near/x/y/n.h", "include_dirs: [near, far]"),
        ('"n.h"', "far/n.h", "c/n.h", "include_dirs: [far]"),
        ('"../n.h"', "far/n.h", "n.h", "include_dirs: [far/x]"),
        ("<n.h>", "far/n.h", "new/n.h", "copts: [-isystem, new, -idirafter, far]"),
        ("<n.h>", "far/n.h", "new/n.h", "copts: [-I./new/, -I./far/]"),
    ],
)
def test_a_header_that_shadows_another(project, include, first, shadow, target):
    files = {first: "#define N 1", "near/other.h": "", "far/x/other.h": ""}
    library(project, f"#include {include}\nN", target, files=files)
    assert answer(project) == 1
    project.write({shadow: "#define N 2"})
    assert answer(project) == 2
    (project.root / shadow).unlink()
    assert answer(project) == 1


def test_a_header_that_shadows_one_of_the_system(project):
    library(project, "#include <errno.h>\nEPERM", "include_dirs: [c]")
    assert answer(project) == 1
    project.write({"c/errno.h": "#define EPERM 2"})
    assert answer(project) == 2


def test_a_header_that_is_only_asked_for(project):
    source = '#if __has_include("x/n.h")\n#define N 2\n#else\n#define N 1\n#endif\nN'
    library(project, source)
    assert answer(project) == 1
    project.write({"c/x/n.h": ""})
    assert answer(project) == 2
    shutil.rmtree(project.root / "c/x")
    assert answer(project) == 1


def test_a_file_that_the_assembler_reads(project):
    source = (
        '#define EMBED(f) __asm__(".section .rodata; blob: .incbin \\"" f "\\"; .text");\n'
        'EMBED("data/n.bin")\nextern const char blob[] __attribute__((visibility("hidden")));\n'
        "blob[0]"
    )
    library(project, source, files={"data/n.bin": b"\1"})
    assert answer(project) == 1
    project.write({"data/n.bin": b"\2"})
    assert answer(project) == 2


@pytest.mark.parametrize(
    ("linkopts", "kind"),
    [("v/libn.a", "rcs"), ("-Lv, -ln", "rcs"), ("v/libn.a", "rcsT"), ("'@v/options'", "rcs")],
)
def test_an_archive_that_the_linker_reads(project, linkopts, kind):
    library(project, "int n(void);\nn()", f"linkopts: [{linkopts}]", files={"v/options": "-Lv -ln"})
    for number in (1, 2):
        project.write({"v/n.c": f"int n(void) {{ return {number}; }}"})
        shell(project, "cc -fPIC -c v/n.c -o v/n.o")
        if number == 1 or "T" not in kind:  # A thin archive only names its members.
            shell(project, f"ar {kind} v/libn.a v/n.o")
        assert answer(project) == number
    assert steps_run(project) == []


def test_a_file_that_a_flag_names(project):
    library(project, "N", "copts: ['@flags']", files={"flags": "-DN=1"})
    assert answer(project) == 1
    project.write({"flags": "-DN=2"})
    assert answer(project) == 2


@pytest.mark.parametrize("front", ["script", "ccache"])
def test_the_compiler_behind_a_wrapper(project, tmp_path, front):
    library(project, "N", rest="defaults: {cc: ./front/mycc}")
    if front == "script":
        project.script("front/mycc", 'exec mycc "$@"')
    else:
        (project.root / "front").mkdir()
        (project.root / "front/mycc").symlink_to(require("ccache", "apt-get install ccache"))
    env = {"PATH": f"{project.root}/bin:{os.environ['PATH']}", "CCACHE_DIR": tmp_path / "ccache"}
    for number in (1, 22):
        project.script("bin/mycc", f'exec cc -DN={number} "$@"')
        assert answer(project, **env) == number
    assert steps_run(project, **env) == []


@pytest.mark.parametrize(("tool", "redone"), [("as", "compile c/a.c"), ("ld", "link demo/liba.so")])
def test_the_assembler_or_linker_changes(project, tool, redone):
    library(project, "1", rest="defaults: {copts: [-Btools], linkopts: [-Btools]}")
    project.script(f"tools/{tool}", f'exec {tool} "$@"')
    project.wheel()
    project.script(f"tools/{tool}", f'exec {tool} "$@" # newer')
    assert redone in steps_run(project)


def test_cython_is_upgraded(project, tmp_path):
    config = "extensions: {demo._c: {sources: [c.pyx]}}"
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, "c.pyx": ""})
    project.write({"src/demo/__init__.py": ""})
    site = tmp_path / "site"
    for version in ("3.1.4", "3.2.0"):
        install = ("install", "--upgrade", "--target", site, f"cython=={version}")
        run(sys.executable, "-m", "pip", *install)
        run(
            sys.executable, "-m", "wheelkiln", "compile", cwd=project.root, env={"PYTHONPATH": site}
        )
        (translated,) = project.root.glob("build/*/objects/*/c.pyx.c")
        assert f"Generated by Cython {version}" in translated.read_text()[:100]


def generating(project, command, files):
    rest = f"generate: {{c/n.h: {{{command}}}}}"
    library(project, '#include "n.h"\nN', rest=rest, files=files)


def test_a_generator_fails_after_emptying_its_output_and_the_edit_is_undone(project):
    good, broken = (f"command: [sh, gen.sh, {word}], inputs: [gen.sh]" for word in ("1", "x"))
    generating(project, good, {"gen.sh": '[ $1 = 1 ] && echo "#define N $1"'})
    project.write({"c/a.c": '#include "n.h"\n#ifdef N\nint answer(void) { return N; }\n#endif'})
    assert answer(project) == 1
    config = (project.root / "wheelkiln.yaml").read_text()
    project.write({"wheelkiln.yaml": config.replace(good, broken)})
    project.run("wheel", status=1)
    project.write({"wheelkiln.yaml": config})
    assert answer(project) == 1


@pytest.mark.parametrize(
    ("script", "changed", "is_traced"),
    [
        ("from helper import N", "helper.py", True),
        ("exec(open('n.txt').read())", "n.txt", True),
        ("import glob; exec(open(max(glob.glob('d/*'))).read())", "d/z", True),
        ("import subprocess as s; exec(s.check_output(['cat', 'n.txt']))", "n.txt", False),
    ],
)
def test_what_a_generator_reads_need_not_be_listed(project, script, changed, is_traced):
    files = dict.fromkeys(("helper.py", "n.txt", "d/a"), "N = 1")
    generating(project, "command: [python, gen.py]", files)
    project.write({"gen.py": f"{script}\nprint('#define N', N)"})
    assert answer(project) == 1
    assert steps_run(project) == ([] if is_traced else ["generate c/n.h"])
    project.write({changed: "N = 2"})
    assert answer(project) == 2


def test_a_header_that_is_no_longer_generated(project):
    generating(project, "command: [echo, '#define N 1']", {"far/n.h": "#define N 2"})
    others = "generate: {c/other.h: {command: [echo]}}"
    assert answer(project) == 1
    library(project, '#include "n.h"\nN', "include_dirs: [far]", others)
    assert answer(project) == 2


def test_a_killed_linker_leaves_an_empty_library(project):
    library(project, "1", rest="defaults: {cc: ./cc}")
    dies = 'while [ "$1" != -o ]; do shift; done; : > "$2"; kill -KILL $$'
    project.script("cc", f'case "$DIES $*" in yes*-shared*) {dies};; esac; exec cc "$@"')
    assert answer(project) == 1
    next(project.root.glob("build/*/binaries/demo/liba.so")).unlink()
    project.run("wheel", env={"DIES": "yes"}, status=1)
    assert answer(project) == 1


def test_a_header_edited_while_it_is_compiled(project):
    library(project, '#include "n.h"\nN', rest="defaults: {launcher: ./edits}")
    project.write({"c/n.h": "#define N 1"})
    project.script("edits", '"$@" && if grep -q 1 c/n.h; then echo "#define N 2" > c/n.h; fi')
    assert [answer(project), answer(project)] == [1, 2]


def test_only_what_follows_from_a_change_of_content_runs(project):
    files = {"c/n.h": "#define N 1", "c/b.c": "int b;", "c/we;ird*<^|#.h": ""}
    library(project, '#include "n.h"\n#include "we;ird*<^|#.h"\nN', files=files)
    project.wheel()
    for path in project.root.rglob("*"):
        os.utime(path)
    project.write({"c/unrelated.h": ""})
    assert steps_run(project) == []
    project.write({"c/n.h": "#define N 2"})
    assert steps_run(project) == ["compile c/a.c", "link demo/liba.so"]


def test_finished_steps_outlast_a_failure_and_a_kill(project):
    library(project, "1", rest="defaults: {launcher: ./runs, jobs: 1}", files={"c/b.c": "int b;"})
    kill = "kill -KILL $(cat pid); exit 1"
    project.script("runs", f'case "$STOP $*" in kill*b.c*) {kill};; fail*b.c*) exit 1;; esac; "$@"')
    for stop, status in (("fail", 1), ("kill", -9)):
        project.run("clean")
        build = ("sh", "-c", 'echo $$ > pid; exec "$0" -m wheelkiln wheel', sys.executable)
        run(*build, cwd=project.root, env={"STOP": stop}, status=status)
        assert steps_run(project) == ["compile c/b.c", "link demo/liba.so"]


def test_a_flood_of_errors_ends_with_the_first_and_the_path_of_the_log(project):
    source = "#include <algorithm>\n#include <map>\n#include <string>\nstruct S {};\n"
    calls = "".join(f"bool f{n}(S s) {{ return s == std::string(); }}\n" for n in range(20))
    project.extension(declarations=source + calls)
    said = project.run("wheel", status=1).stderr
    *_, first, last = said.splitlines()
    log = (project.root / last.partition("The whole log: ")[2]).read_text()
    assert len(said) < 8000 < 100_000 < len(log)
    assert first.strip()[:100] == re.search(r".*: error: .*", log)[0][:100]
