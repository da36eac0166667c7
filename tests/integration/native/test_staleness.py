"""A second build gives what a clean one would, and does no more than it must."""

import ctypes
import os
import re
import shutil
import sys
import time

import pytest
from support.commands import run
from support.project import PYPROJECT, Project
from support.servers import sccache_server
from support.tools import install_into, require, with_toolchain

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


HAS = "#define HAS(name) __has_include(name)\n"
PASTED = "#define TEXT(x) #x\n#define HAS(a, b) __has_include(TEXT(a##b))\n"


def probing(condition):
    return f"{condition}\n#define N 2\n#else\n#define N 1\n#endif\nN"


@pytest.mark.parametrize(
    ("condition", "header", "target"),
    [
        ('#define NAME "x/n.h"\n#if __has_include(NAME)', "c/x/n.h", ""),
        (HAS + "#if HAS(<x/y/n.h>)", "far/x/y/n.h", "include_dirs: [far]"),
        (PASTED + "#if HAS(tun, ing.h)", "c/tuning.h", ""),
        ("#define ASK __has_include\n#if ASK(<n.h>)", "far/n.h", "include_dirs: [far]"),
        ("#define HAS(n) __has_include(<n.h>)\n#if HAS(m)", "far/m.h", "include_dirs: [far]"),
        ("#define HAS __has_include(<n.h>)\n#if HAS", "far/m.h", "copts: [-Ifar, -Dn=m]"),
        ("#if ASK(NAME)", "c/n.h", """defines: {ASK: __has_include, NAME: '"n.h"'}"""),
        (HAS + '#if HAS("../up.h")', "up.h", ""),
        (HAS + '#if HAS(".local/n.h")', "c/.local/n.h", ""),
        ('#include "has.h"\n#if HAS("n.h")', "c/n.h", "precompiled_header: c/has.h"),
    ],
)
def test_a_header_that_is_asked_for_through_a_macro(project, condition, header, target):
    files = {"far/other.h": "", "c/has.h": f"#pragma once\n{HAS}"}
    library(project, probing(condition), target, files=files)
    assert answer(project) == 1
    project.write({header: ""})
    assert answer(project) == 2
    (project.root / header).unlink()
    assert answer(project) == 1


def test_a_new_file_that_no_macro_asks_for_compiles_nothing(project):
    library(project, probing(HAS + '#if HAS("n.h")'), files={"c/b.c": "#include <stdio.h>"})
    assert "preprocess 1 source" in project.run("wheel").stderr
    project.write({"c/.a.c.swp": "", "c/b.c": "#include <stdio.h>"})
    assert "preprocess" not in project.run("wheel").stderr
    project.write({"c/unrelated.h": ""})
    said = project.run("wheel").stderr
    assert "preprocess 1 source" in said and "compile" not in said
    assert "preprocess" not in project.run("wheel").stderr


@pytest.mark.parametrize("config", ["cuda", "cuda_clang"])
def test_a_header_that_only_the_code_for_one_gpu_reads_or_asks_for(project, config):
    env = with_toolchain("cuda-13.0")
    settings = f"uses: [{config}], toolchain: cuda-13.0, cuda.compress: none"
    library(project, "1", rest=f"defaults: {{{settings}, cuda.capabilities: [sm_80, sm_90]}}")
    text = (project.root / "wheelkiln.yaml").read_text()
    kernel = """
        #if __CUDA_ARCH__ == 800
        #define HAS(name) __has_include(name)
        #include "ampere.h"
        #if HAS("tuned.h")
        #define V "MARK_tuned"
        #endif
        #else
        #define V ""
        #endif
        __device__ char mark[16] = V;
        __global__ void k(char* p) { *p = mark[threadIdx.x]; }
    """
    project.write({"wheelkiln.yaml": text.replace("c/*.c", "c/*.c, c/*.cu"), "c/k.cu": kernel})
    for name, content, expected in [
        ("ampere.h", '#define V "MARK_old"', b"MARK_old"),
        ("ampere.h", '#define V "MARK_new"', b"MARK_new"),
        ("tuned.h", "", b"MARK_tuned"),
    ]:
        project.write({f"c/{name}": content})
        binary = project.unpack(project.wheel(env=env)) / "demo/liba.so"
        assert set(re.findall(rb"MARK_[a-z]+", binary.read_bytes())) == {expected}
    project.write({"c/unrelated.h": ""})
    assert steps_run(project, **env) == []


def test_a_link_to_a_system_header_is_pointed_elsewhere(project, tmp_path):
    # gcc would list the header's real path, since that is the shorter one.
    include = tmp_path / "an environment with a long name/include"
    library(project, "#include <n.h>\nN", f"copts: [-isystem, '{include}']")
    include.mkdir(parents=True)
    for number in (1, 2):
        (tmp_path / f"{number}.h").write_text(f"#define N {number}")
    for number in (1, 2):
        (include / "n.h").unlink(missing_ok=True)
        (include / "n.h").symlink_to(tmp_path / f"{number}.h")
        assert answer(project) == number


@pytest.mark.parametrize("condition", ["#if __has_include(<n.h>)", HAS + "#if HAS(<n.h>)"])
def test_a_dangling_link_gets_its_file(project, tmp_path, condition):
    library(project, probing(condition), "include_dirs: [c]")
    (project.root / "c/n.h").symlink_to(tmp_path / "later.h")
    assert answer(project) == 1
    (tmp_path / "later.h").touch()
    assert answer(project) == 2
    (tmp_path / "later.h").unlink()
    assert answer(project) == 1


def test_a_header_appears_beside_one_outside_the_project(project, tmp_path):
    sdk = Project(tmp_path / "sdk")
    sdk.write({"deep/all.h": '#include "n.h"', "n.h": "#define N 1"})
    library(project, "#include <deep/all.h>\nN", f"copts: [-isystem, {sdk.root}]")
    assert answer(project) == 1
    sdk.write({"deep/n.h": "#define N 2"})
    assert answer(project) == 2


@pytest.mark.parametrize("ending", ["goes on", "INT", "KILL"])
@pytest.mark.parametrize(
    "change",
    [
        "mv v/lib v/old; mv v/new v/lib",
        "mv v/lib/deep v/old; mv v/new/deep v/lib/deep; touch v/lib/deep/other.h",
        "ln -sfn new v/link",
        "rm c/asked.h",
    ],
)
def test_a_directory_is_swapped_or_a_header_removed_after_a_step_has_read_it(
    project, ending, change
):
    source = "#include <deep/n.h>\n" + '#if !__has_include("asked.h")\n#define N 2\n#endif\nN'
    files = {"v/lib/deep/n.h": "#define N 1", "v/new/deep/n.h": "#define N 2", "c/asked.h": ""}
    rest = "defaults: {launcher: ./runs, jobs: 1}"
    library(project, source, "include_dirs: [v/link]", rest, {**files, "c/b.c": "int b;"})
    (project.root / "v/link").symlink_to("lib")
    project.script("runs", 'case "$*" in *b.c*) eval "$AT_B";; esac; exec "$@"')
    # A process that was started in the background would ignore SIGINT.
    start = 'echo $$ > pid; exec env --default-signal=INT "$0" -m wheelkiln wheel'
    build = ("sh", "-c", start, sys.executable)
    if ending == "goes on":
        run(*build, cwd=project.root, env={"AT_B": change})
    else:
        stop = {"AT_B": f"kill -{ending} $(cat pid); exit 1"}
        run(*build, cwd=project.root, env=stop, status=130 if ending == "INT" else -9)
        shell(project, change)
    assert answer(project) == 2


def test_a_file_that_an_editor_saves_during_a_build_costs_the_other_steps_nothing(project):
    files = {"c/b.c": "int b;", "c/notes.h": ""}
    rest = "defaults: {launcher: ./saves}"
    library(project, probing(HAS + '#if HAS("n.h")'), rest=rest, files=files)
    project.script("saves", '"$@" && touch c/$$ && mv c/$$ c/notes.h')
    project.wheel()
    assert steps_run(project) == []


@pytest.mark.parametrize("cache", ["ccache", "sccache"])
def test_a_compiler_cache_does_not_hide_a_new_header(project, tmp_path, cache):
    program = require(cache, "apt-get install ccache, or pip install sccache")
    files = {"far/n.h": "#define N 1", "near/other.h": ""}
    rest = f"defaults: {{launcher: {program}}}"
    library(project, "#include <n.h>\nN", "include_dirs: [near, far]", rest, files)
    time.sleep(1.1)  # A cache takes no shortcut for a file that was written in this second.
    with sccache_server(tmp_path / "sccache") as env:
        env = {**env, "CCACHE_DIR": tmp_path / "ccache"}
        assert answer(project, **env) == 1
        project.write({"near/n.h": "#define N 2"})
        assert answer(project, **env) == 2


def test_a_library_that_the_compiler_loads_changes(project):
    library(project, "1", rest="defaults: {copts: [-Btools]}")
    wrapper = (
        '#include <unistd.h>\nint own(void);\nint main(int n, char** a) { own(); execvp("as", a); }'
    )
    project.write({"tools/as.c": wrapper, "tools/own.c": "int own(void) { return N; }"})
    shell(project, "cd tools; cc -shared -DN=1 own.c -o libown.so")
    shell(project, "cd tools; cc as.c -L. -lown -Wl,-rpath,$PWD -o as")
    project.wheel()
    assert steps_run(project) == []
    shell(project, "cd tools; cc -shared -DN=2 own.c -o libown.so")
    assert "compile c/a.c" in steps_run(project)


def test_a_source_is_compiled_in_every_build_with_a_directory_of_profiles(project):
    library(project, "1", "copts: [-fprofile-use=profiles, -Wno-missing-profile]")
    project.wheel()
    assert "compile c/a.c" in steps_run(project)


def test_a_file_that_the_assembler_reads(project):
    source = (
        '#define EMBED(f) __asm__(".section .rodata; blob: .incbin \\"" #f "\\"; .text");\n'
        'EMBED(data/n.bin)\nextern const char blob[] __attribute__((visibility("hidden")));\n'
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


def test_cython_translates_again_after_any_declaration_changes(project, tmp_path):
    env = {"PYTHONPATH": install_into(tmp_path / "site", "cython==3.2.0")}
    # Cython's depfile misses this form of cimport.
    source = "from demo.parts cimport (\n    numbers,\n)\nVALUE = numbers.n()\n"
    config = "extensions: {demo._c: {sources: [c.pyx]}}"
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, "c.pyx": source})
    empty = ("__init__.py", "parts/__init__.py", "unrelated.pxd")
    project.write({f"src/demo/{name}": "" for name in empty})
    separate = Project(project.root)  # Only a new process finds Cython through PYTHONPATH.
    for number in (1, 2):
        project.write(
            {"src/demo/parts/numbers.pxd": f"cdef inline int n():\n    return {number}\n"}
        )
        wheel = separate.wheel("--set=mode=fastbuild", env=env)
        assert project.python(wheel, "import demo._c; print(demo._c.VALUE)") == str(number)
    assert "translate" not in separate.run("wheel", "--set=mode=fastbuild", env=env).stderr
    project.write({"src/demo/unrelated.pxd": "# a comment"})
    said = separate.run("wheel", "--set=mode=fastbuild", env=env).stderr
    assert "translate c.pyx" in said and "compile" not in said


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
    ("script", "changed"),
    [
        ("from helper import N", "helper.py"),
        ("import ctypes, os; exec(os.read(ctypes.CDLL(None).open(b'n.txt', 0), 9))", "n.txt"),
        ("import os; N = 1 + os.path.exists('new')", "new"),
    ],
)
def test_a_generator_without_inputs_always_runs_and_the_same_output_compiles_nothing(
    project, script, changed
):
    generating(project, "command: [python, gen.py]", dict.fromkeys(("helper.py", "n.txt"), "N = 1"))
    project.write({"gen.py": f"{script}\nprint('#define N', N)"})
    assert answer(project) == 1
    assert steps_run(project) == ["generate c/n.h"]
    project.write({changed: "N = 2"})
    assert answer(project) == 2


def test_a_generator_with_inputs_runs_when_one_changes_or_a_package_is_upgraded(project, tmp_path):
    script = "import tables; print('#define N', tables.N + int(open('n.txt').read()))"
    generating(project, "command: [python, gen.py], inputs: [n.txt]", {"gen.py": script})
    site = Project(tmp_path / "site")
    for version, number in ((1, 10), (2, 10), (2, 20)):
        shutil.rmtree(site.root)
        site.write({"tables.py": f"N = {version}", f"tables-{version}.dist-info/RECORD": ""})
        project.write({"n.txt": str(number)})
        assert answer(project, PYTHONPATH=site.root) == version + number
    assert steps_run(project, PYTHONPATH=site.root) == []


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
