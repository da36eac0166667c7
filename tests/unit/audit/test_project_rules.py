"""A project's own rules on what its wheel contains."""

from support.project import PYPROJECT
from support.reports import messages
from support.repositories import git


def test_contents_and_a_module_that_git_ignores(project):
    project.write({"pyproject.toml": PYPROJECT, ".gitignore": "local.py", "src/demo/local.py": ""})
    project.write({"src/demo/__init__.py": "", "src/demo/big.csv": ""})
    project.write({"wheelkiln.yaml": 'contents: {require: [py.typed, "*.py"], forbid: ["*.csv"]}'})
    git(project.root, "init")
    required, forbidden, module = messages(project, project.wheel())
    assert required.startswith("error Nothing matches py.typed")
    assert forbidden.startswith("error It has demo/big.csv")
    assert module.startswith("error It lacks demo/local.py")
