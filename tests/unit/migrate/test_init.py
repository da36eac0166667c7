"""`init` on trees as people have them."""

from support.project import PLAIN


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
