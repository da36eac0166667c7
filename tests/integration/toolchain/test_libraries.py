"""What real packages need: binding libraries, tags, versions, generated files and layouts."""

import sys
import tarfile

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG, PYPROJECT, Project
from support.tools import exported, new_venv
from support.wheelkiln_itself import commit_and_tag

from wheelkiln.config.selection import Selection
from wheelkiln.native.plan import Plan
from wheelkiln.pipeline.cell import load_cell
from wheelkiln.pipeline.wheels import tag_of
from wheelkiln.toolchain.interpreter import Interpreter

DYNAMIC = PYPROJECT.replace('version = "1.0"', 'dynamic = ["version"]')
BINDINGS = {"pybind11": "PYBIND11_MODULE", "nanobind": "NB_MODULE"}


@pytest.mark.parametrize("library", BINDINGS)
def test_a_binding_library_is_provided_and_used(project, library):
    project.extension(config=f"{CONFIG}    deps: [{library}]")
    module = BINDINGS[library] + '(_core, m) { m.def("answer", [] { return 42; }); }'
    project.write({"csrc/module.cpp": f"#include <{library}/{library}.h>\n{module}"})
    wheel = project.wheel("--through-build", "--set=mode=fastbuild")
    assert project.python(wheel, ANSWER) == "42"
    assert exported(project.binary(wheel)) == {"PyInit__core"}


def test_cython_with_numpy_tracks_what_it_includes(project):
    project.extension(
        config="extensions: {demo._core: {sources: [src/demo/_core.pyx], deps: [numpy]}}"
    )
    source = """
cimport numpy
from demo.kinds cimport Kind
def answer(): return <int>Kind.N + sizeof(numpy.int8_t)
"""
    project.write({"src/demo/_core.pyx": source})
    for number in (1, 2):
        project.write({"src/demo/kinds.pxd": f"cdef enum Kind:\n    N = {number}"})
        project.run("compile", "--through-build")
        (binary,) = project.root.glob("build/default-*/binaries/demo/*.so")
        (python,) = project.root.glob("build/env-*/venv/bin/python")
        assert (
            run(python, "-c", "import _core; print(_core.answer())", cwd=binary.parent).stdout
            == f"{number + 1}\n"
        )
    assert "translate" not in project.run("compile", "--through-build").stderr


def test_isolated_builds_are_told_what_to_install(project):
    extra = "    deps: [numpy, pybind11]\nversion: git\ndefaults: {build_requires: [six]}"
    project.extension(config=CONFIG + extra)
    code = "from wheelkiln import backend; print(*backend.get_requires_for_build_wheel())"
    assert (
        run(sys.executable, "-c", code, cwd=project.root).stdout
        == "six setuptools-scm>=8 numpy pybind11\n"
    )


def test_openmp_runs_threads(project):
    code = """
int count() {
  int n = 0;
#pragma omp parallel num_threads(3) reduction(+:n)
  n++;
  return n;
}"""
    project.extension("count()", code, config=CONFIG + "    deps: [openmp]")
    assert project.python(project.wheel(), ANSWER) == "3"


def test_abi3(project):
    project.extension("Py_LIMITED_API", config=CONFIG + "defaults: {abi3: 3.10}")
    wheel = project.wheel()
    assert "-cp310-abi3-linux_" in wheel.name
    assert project.binary(wheel).name == "_core.abi3.so"
    assert project.python(wheel, ANSWER) == str(0x030A0000)
    assert "build with a later Python" in project.run("plan", "--set=abi3=3.99", status=2).stderr


def test_a_free_threaded_python_gets_its_tag(project):
    project.extension()
    python = Interpreter((3, 14), "cp314t", "", (), "x86_64")
    plan = Plan(project.root, "", python, binaries={"a": "a"}, has_extensions=True)
    assert tag_of(load_cell(project.root, Selection()), plan) == "cp314-cp314t-linux_x86_64"


def test_a_version_from_git_survives_in_the_sdist(project, tmp_path):
    project.extension(config=CONFIG + "version: git")
    project.write({"pyproject.toml": DYNAMIC})
    assert "in no git repository" in project.run("sdist", status=2).stderr
    commit_and_tag(project.root, "v2.5")
    with tarfile.open(project.run("sdist").stdout.strip()) as archive:
        archive.extractall(tmp_path, filter="data")
    assert Project(tmp_path / "demo-2.5").wheel().name.startswith("demo-2.5-")


def test_a_version_from_a_header_reaches_a_generated_module(project):
    config = r"""
version: {file: v.h, pattern: 'MAJOR (\d+)\s+#define MINOR (\d+)'}
generate:
  src/demo/about.py: {template: about.py.in, values: {WHO: "a $b"}}
"""
    project.extension(config=CONFIG + config)
    project.write({"pyproject.toml": DYNAMIC, "v.h": "#define MAJOR 3\n#define MINOR 14\n"})
    project.write({"about.py.in": 'TEXT = "@NAME@ @VERSION@ @WHO@"'})
    assert (
        project.python(project.wheel(), "from demo.about import TEXT; print(TEXT)")
        == "demo 3.14 a $b"
    )
    project.write({"about.py.in": "\n\n@WHOM@"})
    assert "about.py.in:2: @WHOM@ has no value" in project.run("wheel", status=2).stderr


def test_commands_generate_a_header_and_a_source_and_run_again_when_inputs_change(project):
    config = """
extensions: {demo._core: {sources: [csrc/*.cpp]}}
generate:
  csrc/number.h: {command: [python, gen.py], inputs: [number.txt]}
  csrc/extra.cpp: {command: [cp, extra.txt, "{output}"]}
"""
    project.extension("NUMBER + extra()", '#include "number.h"\nint extra();', config=config)
    project.write({"gen.py": "print('#define NUMBER', open('number.txt').read())"})
    for number in (1, 2):
        project.write(
            {"number.txt": str(number), "extra.txt": f"int extra() {{ return {number}0; }}"}
        )
        assert project.python(project.wheel(), ANSWER) == f"{number}{number}"
    assert not (project.root / "csrc/number.h").exists()


def test_a_library_for_ctypes_serves_every_python(project):
    project.write(
        {
            "pyproject.toml": PYPROJECT,
            "demo/__init__.py": "",
            "a.c": "int answer(void) { return 42; }",
        }
    )
    project.write({"wheelkiln.yaml": "libraries: {answers: {sources: [a.c], shared: true}}"})
    wheel = project.wheel()
    assert "-py3-none-linux_" in wheel.name
    assert (
        project.python(wheel, "import ctypes; print(ctypes.CDLL('demo/libanswers.so').answer())")
        == "42"
    )
    assert "load demo/libanswers.so" in project.run("verify").stderr


def test_a_namespace_package(project):
    project.extension(config=CONFIG.replace("demo.", "space.demo."))
    project.write(
        {
            "pyproject.toml": PYPROJECT.replace('"demo"', '"space.demo"'),
            "src/space/demo/__init__.py": "",
        }
    )
    code = "import space.demo._core as core, space; print(core.answer(), space.__file__)"
    assert project.python(project.wheel(), code) == "42 None"


def test_an_editable_install_shows_edits_and_compile_refreshes_it(project, tmp_path):
    project.extension("1")
    code = f"from wheelkiln import backend; backend.build_editable({str(tmp_path)!r})"
    run(sys.executable, "-c", code, cwd=project.root)
    python = new_venv(tmp_path / "venv", *tmp_path.glob("*.whl"))
    assert run(python, "-c", ANSWER).stdout == "1\n"

    project.extension("2")
    project.write(
        {"src/demo/__init__.py": "from demo import _core, new", "src/demo/new.py": "print('new')"}
    )
    assert run(python, "-c", ANSWER).stdout == "new\n1\n"
    project.run("compile")
    assert run(python, "-c", ANSWER).stdout == "new\n2\n"
    assert not list((project.root / "src").rglob("*.so"))
