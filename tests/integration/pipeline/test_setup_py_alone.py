"""A project whose metadata is in setup.py, with no [project] table or no pyproject.toml at all."""

import json

import pytest
from support.project import ANSWER, module_source
from support.wheelkiln_itself import commit_and_tag

from wheelkiln.config import load_project

SETUP = """
from setuptools import Extension, setup
core = Extension("demo._core", ["module.cpp"])
setup(name={name}, version="1.0", packages=["demo"], ext_modules=[core])
"""
COMPUTED = '"de" + "mo"'


def write(project, name='"demo"', config=None):
    (project.root / "pyproject.toml").unlink(missing_ok=True)
    project.write(
        {
            "setup.py": SETUP.format(name=name),
            "module.cpp": module_source("42"),
            "demo/__init__.py": "from demo import _core",
            ".gitignore": "build/\ndist/\n*.egg-info/\nprivate.py",
        }
    )
    if config:
        project.write({"wheelkiln.yaml": config})


def test_it_goes_from_init_to_a_release(project):
    write(project)
    project.run("init")
    assert not (project.root / "pyproject.toml").exists()
    project.wheel()
    assert "demo-1.0-" in project.run("size").stdout
    assert "pyproject.toml" not in project.run("zenodo", "write").stderr
    assert json.loads((project.root / ".zenodo.json").read_text())["title"] == "demo"

    commit_and_tag(project.root, "v1.0")
    project.run("release")
    (wheel,) = project.root.glob("dist/release-1.0/demo-1.0-*.whl")
    assert project.python(wheel, ANSWER) == "42"
    assert wheel.with_name("demo-1.0.tar.gz").exists()


@pytest.mark.parametrize("pyproject", ["", '[build-system]\nrequires = ["setuptools>=77"]'])
def test_the_gate_stops_a_file_that_is_not_in_the_commit(project, pyproject, tmp_path):
    write(project, config="defaults: {manylinux: auto}")
    if pyproject:
        project.write({"pyproject.toml": pyproject})
    commit_and_tag(project.root, "v1.0")
    project.write({"demo/private.py": "plans = 1"})
    done = project.run("index", project.wheel(), "-o", tmp_path / "site", status=1)
    assert "demo/private.py is not tracked by git" in done.output


def test_a_computed_name_is_asked_for_and_then_checked(project, tmp_path):
    write(project, COMPUTED)
    assert "name is not written out" in project.run("init").stderr
    wheel = project.wheel()
    for command in (["size"], ["release"], ["index", wheel, "-o", tmp_path / "site"]):
        assert "as in: name: fast-ops" in project.run(*command, status=2).stderr

    project.write({"wheelkiln.yaml": "name: demon"})
    said = project.run("wheel", status=2).stderr
    assert "wheelkiln.yaml:1" in said and "write: name: demo" in said
    project.write({"wheelkiln.yaml": "name: Demo"})
    project.wheel()
    assert "demo-1.0-" in project.run("size").stdout


def test_the_key_is_refused_beside_a_project_table(project):
    project.write({"pyproject.toml": '[project]\nname = "demo"', "wheelkiln.yaml": "name: demo"})
    assert "wheelkiln.yaml:1: name is for a project" in project.run("wheel", status=2).stderr


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ('setuptools.setup(name="a-b")', "a-b"),
        ('\ufeffNAME = "a"\r\ndef main():\r\n    setup(name=NAME)\r\n', "a"),
        ('if x:\n    setup(name="a")\nelse:\n    setup(name="a", ext_modules=[])', "a"),
        ('Extension(name="other")\nsetup()', "configured"),
        ('if x:\n    setup(name="a")\nelse:\n    setup(name="b")', ""),
        ('NAME = "a"\nif x:\n    NAME += "-cuda"\nsetup(name=NAME)', ""),
        ('setup(name=f"a-{x}")', ""),
        ('print "a"', ""),
    ],
)
def test_a_name_counts_only_if_it_is_plain_to_see(tmp_path, script, name):
    (tmp_path / "setup.py").write_text(script, "utf-8", newline="")
    (tmp_path / "setup.cfg").write_text("[metadata]\nname = configured\n")
    assert load_project(tmp_path).name == name


@pytest.mark.parametrize(("requires", "added"), [("", True), (', "torch>=2"', False)])
def test_init_requires_the_torch_that_the_script_imports(project, requires, added):
    write(project)
    project.write({"setup.py": "import torch.utils.cpp_extension" + SETUP.format(name='"demo"')})
    project.write({"pyproject.toml": f'[build-system]\nrequires = ["setuptools"{requires}]'})
    project.run("init")
    assert ("build_requires: [torch]" in (project.root / "wheelkiln.yaml").read_text()) == added
