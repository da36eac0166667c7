"""Every way to build a cell gives the same bytes."""

import shutil
import sys

import pytest
from support.commands import run
from support.kernels import cuda_project
from support.project import PYPROJECT, Project
from support.repositories import commit
from support.tools import require_nvcc, uv
from support.wheels import make_wheel

CONFIG = """\
variants:
  gpu: {}
  other: {name_suffix: -other}
"""
RUNNING = f"3.{sys.version_info.minor}"
PYTHON = (sys.executable, "-m")
WHEELKILN = (*PYTHON, "wheelkiln")
WHEEL = (*WHEELKILN, "wheel", "--variant=gpu", "-o", "out")
PIP_WHEEL = (*PYTHON, "pip", "wheel", "--no-build-isolation", "--no-index", "-w", "out")
WAYS = {
    "json": (*WHEEL, "--json"),
    "through-build": (*WHEEL, "--through-build"),
    "named Python": (*WHEEL, f"--python={RUNNING}"),
    "beside another variant": (*WHEEL, "--variant=other"),
    "in an environment of its own": (*WHEEL, "--through-build", "--set=build_requires=demo-tool"),
    "nox": (*PYTHON, "nox", "-s", "wheel(gpu)", "--", "-o", "out"),
    "build": (*PYTHON, "build", "--wheel", "--no-isolation", "-Cvariant=gpu", "-o", "out"),
    "build, from the sdist": (*PYTHON, "build", "--no-isolation", "-Cvariant=gpu", "-o", "out"),
    "pip": (*PIP_WHEEL, "-Cvariant=gpu", "."),
    "uv": ("uv", "build", "--wheel", "--no-build-isolation", "-Cvariant=gpu", "-o", "out"),
    "release": (
        *(*WHEELKILN, "release", "--build-only", "--variant=gpu", "-o", "out"),
        "--repository-url=http://127.0.0.1:9/",
    ),
}


def new_project(directory):
    """Return a committed project with C++ and CUDA code that has never been built."""
    project = cuda_project(Project(directory), extra=CONFIG)
    project.write(
        {
            "pyproject.toml": PYPROJECT,
            "noxfile.py": "from wheelkiln import sessions\nsessions.register()\n",
            ".gitignore": "build/\ndist/\nout/\n",
        }
    )
    commit(project.root)
    return project


def built_wheel(project):
    (wheel,) = (project.root / "out").glob("demo-1.0-*.whl")
    return wheel.name, wheel.read_bytes()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The name and bytes of the wheel that the plain command builds."""
    require_nvcc()
    project = new_project(tmp_path_factory.mktemp("plain"))
    run(*WHEEL, cwd=project.root)
    return built_wheel(project)


@pytest.mark.parametrize("way", WAYS)
def test_it_gives_the_bytes_of_the_plain_command(plain, way, tmp_path):
    project = new_project(tmp_path / "project")
    make_wheel(tmp_path / "links", name="demo_tool-1.0-py3-none-any.whl")
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path / "links", "UV_PYTHON": sys.executable}
    program, *arguments = WAYS[way]

    result = run(uv() if program == "uv" else program, *arguments, cwd=project.root, env=env)

    assert built_wheel(project) == plain
    was_relaunched = "Installing demo-tool" in result.stderr
    assert was_relaunched == (way == "in an environment of its own")


def test_json_changes_only_what_is_printed_on_stdout(project):
    project.extension(config="variants: {a: {}, b: {name_suffix: -b}}\npackages: [src/demo]")
    project.write({"src/demo/__init__.py": ""})
    arguments = ("wheel", "--variant=a", "--variant=b")

    as_text = project.run(*arguments)
    shutil.rmtree(project.root / "dist")
    as_json = project.run(*arguments, "--json")

    assert [entry["path"] for entry in as_json.json["wheels"]] == as_text.stdout.splitlines()
    for result in (as_text, as_json):
        assert "2 of 2 cells done" in result.stderr
        assert "Reused objects" in result.stderr
