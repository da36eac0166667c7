"""Gives a library of operators the entry that makes it an extension, if its sources have none."""

import re

from wheelkiln.config import Target
from wheelkiln.planner.build import Build
from wheelkiln.planner.sources import Source, any_holds

# Weak, since the sources may define the entry after all, through a macro or under an #if.
_MODULE = """\
#include <Python.h>

static PyModuleDef_Slot slots[] = {{{gil}{{0, NULL}}}};
static PyModuleDef module = {{
    PyModuleDef_HEAD_INIT, "{name}", NULL, 0, NULL, slots, NULL, NULL, NULL}};

PyMODINIT_FUNC PyInit_{name}(void) __attribute__((weak));
PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModuleDef_Init(&module); }}
"""


def with_empty_modules(build: Build) -> Build:
    """Importing such a module loads the binary, which registers the operators."""
    sources, files = dict(build.sources), {}
    for target in filter(lambda each: _needs_module(build, each), build.graph.targets.values()):
        language, suffix = ("c++", "cpp") if "c++" in build.drivers else ("c", "c")
        path = f"{build.directory}/modules/{target.name}.{suffix}"
        gil = "{Py_mod_gil, Py_MOD_GIL_NOT_USED}, " if build.runs_without_gil else ""
        files[path] = _MODULE.format(name=target.name.rpartition(".")[2], gil=gil)
        module = Source(f"__external__/module.{suffix}", path, language, target.location)
        sources[target.name] = [*sources[target.name], module]
    return build._replace(sources=sources, written=files)


def _needs_module(build: Build, target: Target) -> bool:
    """An entry of another name is a mistake, which an empty module would hide."""
    dependencies = build.dependencies_of(target).values()
    if not (target.is_extension and any(dep.registers_operators for dep in dependencies)):
        return False
    root, name = build.env.root, re.escape(target.name.rpartition(".")[2])
    paths = [s.path for part in build.graph.parts(target) for s in build.sources[part.name]]
    if any(path.endswith(".pyx") for path in paths):
        return False
    if any_holds(root, paths, r"(?m)^\s*(PYBIND11|NB)_MODULE\s*\("):
        return False
    return any_holds(root, paths, rf"PyInit_{name}\b") or not any_holds(root, paths, r"PyInit_\w")
