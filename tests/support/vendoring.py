"""A project in C that gets its answer from vendored libraries."""

import tarfile
import tempfile
from pathlib import Path

from support.project import PYPROJECT, Project

MODULE = """\
#include <Python.h>
{}
static PyObject* answer(PyObject* self, PyObject* none) {{ return PyLong_FromLong(value()); }}
static PyMethodDef methods[] = {{{{"answer", answer, METH_NOARGS, 0}}, {{0}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "_core", 0, -1, methods}};
PyMODINIT_FUNC PyInit__core(void) {{ return PyModule_Create(&definition); }}
"""
EXTENSION = "extensions: {demo._core: {sources: [module.c], deps: [codec]}}\n"


def depending_on(project, libraries, head="int value(void);"):
    """`libraries` is YAML, and has one that is named codec."""
    project.write(
        {
            "pyproject.toml": PYPROJECT,
            "wheelkiln.yaml": f"libraries: {{{libraries}}}\n{EXTENSION}",
            "src/demo/__init__.py": "from demo import _core\n",
            "module.c": MODULE.format(head),
        }
    )


def from_sdist(project):
    directory = Path(tempfile.mkdtemp(prefix="sdist-", dir=project.root.parent))
    with tarfile.open(project.run("sdist").stdout.splitlines()[0]) as archive:
        archive.extractall(directory, filter="data")
    return Project(next(directory.iterdir()))


def libraries_in(project, wheel):
    directory = project.unpack(wheel)
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("lib*"))
