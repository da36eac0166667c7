"""`init` on trees as people have them."""

from support.project import ANSWER, PYPROJECT, module_source

PLAIN = PYPROJECT.partition("\n\n")[2]


def test_an_existing_tree_builds_from_what_init_writes(project):
    project.write(
        {
            "pyproject.toml": f"# Ours.\n{PLAIN}",
            "demo/__init__.py": "from demo import _core, _more",
            "native/core.cpp": module_source("shared()", '#include "demo/shared.h"'),
            "native/more.cpp": module_source(name="_more"),
            "native/common/shared.cpp": "int shared() { return 42; }",
            "native/include/demo/shared.h": "int shared();",
            "tests/main.cpp": "does not compile",
        }
    )
    project.run("init", "--url=git+https://example.org/wheelkiln")

    pyproject = (project.root / "pyproject.toml").read_text()
    assert pyproject.startswith(f"# Ours.\n{PLAIN}")
    assert "wheelkiln @ git+https://example.org/wheelkiln" in pyproject
    assert project.python(project.wheel(), ANSWER) == "42"


def test_nothing_is_overwritten(project):
    project.extension()
    project.write({"noxfile.py": "# Ours."})
    before = {path: path.read_bytes() for path in project.root.rglob("*.*")}
    assert project.run("init").stdout == "wheelkiln.yaml: kept\nnoxfile.py: kept\n"
    assert {path: path.read_bytes() for path in project.root.rglob("*.*")} == before


def test_take_over_replaces_the_backend_and_finds_dependencies(project):
    backend = '[build-system]\nrequires = ["setuptools>=61", "pybind11"]\n'
    project.write({"pyproject.toml": backend + PLAIN, "src/demo/__init__.py": ""})
    project.write(
        {
            "a.cpp": "#include <pybind11/pybind11.h>\nPYBIND11_MODULE(_a, m) {}",
            "k.cu": "#include <curand.h>",
        }
    )
    project.run("init", "--take-over")

    assert "setuptools" not in (project.root / "pyproject.toml").read_text()
    written = (project.root / "wheelkiln.yaml").read_text()
    assert [
        part for part in ("demo._a:", "deps: [pybind11]", "deps: [curand]") if part not in written
    ] == []
    assert "cuda" in project.run("configs").stdout.partition("variants:")[2]
