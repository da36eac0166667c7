"""A user's project in a temporary directory, driven through the command line."""

import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from textwrap import dedent

from support.commands import Result, run

PYPROJECT = """\
[build-system]
requires = []
build-backend = "wheelkiln.backend"

[project]
name = "demo"
version = "1.0"
description = "A demonstration."
"""

PLAIN = PYPROJECT.partition("\n\n")[2]  # It names no backend.

ANSWER = "import demo; print(demo._core.answer())"

CONFIG = """\
extensions:
  demo._core:
    sources: [csrc/module.cpp]
"""


def module_source(expression: str = "42", declarations: str = "", name: str = "_core") -> str:
    """An extension whose `answer()` gives a C++ expression: an integer, or a C string."""
    return f"""\
#include <Python.h>

{dedent(declarations)}

inline PyObject* to_python(long long value) {{ return PyLong_FromLongLong(value); }}
inline PyObject* to_python(int value) {{ return PyLong_FromLong(value); }}
inline PyObject* to_python(long value) {{ return PyLong_FromLong(value); }}
inline PyObject* to_python(const char* text) {{ return PyUnicode_FromString(text); }}

static PyObject* py_answer(PyObject*, PyObject*) {{ return to_python({expression}); }}
static PyMethodDef methods[] = {{{{"answer", py_answer, METH_NOARGS, nullptr}}, {{}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}", nullptr, -1, methods}};
PyMODINIT_FUNC PyInit_{name}() {{ return PyModule_Create(&definition); }}
"""


class Project:
    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = root

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """Text is dedented and loses one leading newline, so its first line is line 1."""
        for name, content in files.items():
            if isinstance(content, str):
                content = dedent(content).removeprefix("\n").encode()
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def script(self, name: str, body: str) -> Path:
        self.write({name: f"#!/bin/sh\n{body}\n"})
        (self.root / name).chmod(0o755)
        return self.root / name

    def extension(
        self, expression: str = "42", declarations: str = "", *, config: str = CONFIG
    ) -> None:
        """The package `demo`, with `demo._core.answer()`. `config` is its wheelkiln.yaml."""
        self.write(
            {
                "pyproject.toml": PYPROJECT,
                "wheelkiln.yaml": config,
                "src/demo/__init__.py": "from demo import _core\n",
                "csrc/module.cpp": module_source(expression, declarations),
            }
        )

    def run(
        self, *arguments: object, env: Mapping[str, object] | None = None, status: int = 0
    ) -> Result:
        command = (sys.executable, "-m", "wheelkiln", "-C", self.root, *arguments)
        return run(*command, cwd=self.root, env=env, status=status)

    def wheel(self, *arguments: object, env: Mapping[str, object] | None = None) -> Path:
        return self.root / self.run("wheel", *arguments, env=env).stdout.splitlines()[0]

    def unpack(self, wheel: Path) -> Path:
        """A fresh directory, outside the project, with the wheel's files."""
        directory = Path(tempfile.mkdtemp(prefix="unpacked-", dir=self.root.parent))
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(directory)
        return directory

    def python(self, wheel: Path, code: str) -> str:
        """What `code` prints when run against the wheel, without the final newline."""
        printed = run(sys.executable, "-c", dedent(code), cwd=self.unpack(wheel)).stdout
        return printed.removesuffix("\n")

    def binary(self, wheel: Path) -> Path:
        """The wheel's one extension, unpacked."""
        (extension,) = self.unpack(wheel).rglob("_*.so")
        return extension
