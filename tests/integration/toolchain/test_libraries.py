"""Libraries that wheelkiln finds or provides: binding libraries, NumPy and OpenMP."""

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG
from support.tools import exported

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
