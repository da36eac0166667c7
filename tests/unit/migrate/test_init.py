"""`init` on trees as people have them."""

import pytest
from support.project import PLAIN

from wheelkiln.config import load_project, texts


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


TORCH_MODULE = "#include <torch/extension.h>\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}"
TWO_EXTENSIONS = """
setup(ext_modules=[
    CppExtension("demo._cpu", ["cpu/ops.cpp"]),
    cpp_extension.CUDAExtension(name="demo._cuda", sources=["gpu/ops.cpp", "./gpu/k.cu"]),
])
"""


def taken_over(project, files):
    project.write({"pyproject.toml": PLAIN, "src/demo/__init__.py": "", "setup.py": "", **files})
    said = project.run("init", "--take-over").stderr
    return {target.name.text: target for target in load_project(project.root).targets}, said


def test_take_over_keeps_the_cpu_and_the_cuda_extension_of_a_setup_py_apart(project):
    sources = {"cpu/ops.cpp": TORCH_MODULE, "gpu/ops.cpp": TORCH_MODULE, "gpu/k.cu": ""}
    targets, _ = taken_over(project, {"setup.py": TWO_EXTENSIONS, **sources})

    def sources_under(*true):
        return {name: texts(target.under(set(true)).sources) for name, target in targets.items()}

    assert sources_under() == {"demo._cpu": ("cpu/*.cpp",), "demo._cuda": ()}
    assert sources_under("cuda")["demo._cuda"] == ("gpu/*.cpp", "gpu/*.cu")


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"a.cu": TORCH_MODULE, "b.cpp": TORCH_MODULE, "setup.py": "print 1"}, ["_C", "_C_2"]),
        (dict.fromkeys(("a.c", "b.c"), "PyInit_m(void) {"), ["m", "m_2"]),
        ({"a/x.pyx": "", "b/x.pyx": ""}, ["x", "x_2"]),
        ({"fast-sum.pyx": "", "3d.pyx": ""}, ["_3d", "fast_sum"]),
    ],
)
def test_names_that_are_taken_or_unfit_are_changed_aloud(project, files, names):
    targets, said = taken_over(project, files)
    assert list(targets) == [f"demo.{name}" for name in names]
    assert f"is written as the extension demo.{names[1]}" in said


def test_one_file_that_setup_py_builds_under_two_names_gives_two_extensions(project):
    setup = TWO_EXTENSIONS.replace("gpu/ops.cpp", "cpu/ops.cpp")
    targets, _ = taken_over(
        project, {"setup.py": setup, "cpu/ops.cpp": TORCH_MODULE, "gpu/k.cu": ""}
    )
    assert list(targets) == ["demo._cpu", "demo._cuda"]
