"""The backend's hooks, called as a front end calls them."""

import sys

from support.commands import run
from support.project import ANSWER, CONFIG
from support.tools import new_venv


def test_isolated_builds_are_told_what_to_install(project):
    extra = "    deps: [numpy, pybind11]\nversion: git\ndefaults: {build_requires: [six]}"
    project.extension(config=CONFIG + extra)
    code = "from wheelkiln import backend; print(*backend.get_requires_for_build_wheel())"
    assert (
        run(sys.executable, "-c", code, cwd=project.root).stdout
        == "six setuptools-scm>=8 numpy pybind11\n"
    )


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
