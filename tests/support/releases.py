"""A small project that is ready for a release."""

import shutil
from tempfile import TemporaryDirectory

from support.commands import run
from support.project import CONFIG, PYPROJECT
from support.wheelkiln_itself import commit_and_tag

RELEASE = """
defaults: {manylinux: auto, env: {LICENCE_KEY: secret-compiler-key}}
variants:
  one: {defines: {NUMBER: 1}}
  two: {defines: {NUMBER: 2}, name_suffix: -two}
release: {zenodo_record: new}
"""

CHANGELOG = """
# Changes
## [1.0.1]
Later.
## [1.0] - 2026-01-01
First <one>.
### Fixed
All.
## 0.9
Old.
"""

REQUIRES = '["wheelkiln @ git+https://example.org/wheelkiln"]'  # PyPI takes no sdist without it.
CITABLE = PYPROJECT.replace("[]", REQUIRES)
CITABLE += 'license = "MIT"\nauthors = [{ name = "Given Family" }]\n'


def tagged(project, config=RELEASE, **files):
    project.extension("NUMBER", config=CONFIG + config)
    project.write({"pyproject.toml": CITABLE, "CHANGELOG.md": CHANGELOG, **files})
    commit_and_tag(project.root, "v1.0")
    return project


def pure(project, config="", **files):
    """A project with nothing to compile."""
    project.write({"pyproject.toml": CITABLE, "wheelkiln.yaml": config})
    project.write({"src/demo/__init__.py": "", **files})
    commit_and_tag(project.root, "v1.0")
    return project


def pass_the_gate(project, wheel, *options):
    """Put a project that was never in git into it for a moment, and send its wheel and sdist."""
    run("git", "init", "--quiet", project.root)
    (project.root / ".git/info/exclude").write_text("/build/\n/dist/\n")
    run("git", "add", "--force", "--", ".", ":!build", ":!dist", cwd=project.root)
    commit_and_tag(project.root, "v" + wheel.name.split("-")[1])
    with TemporaryDirectory() as directory:
        project.run("sdist", "-o", directory)
        project.run("index", wheel, directory, "-o", f"{directory}/site", "--dry-run", *options)
    shutil.rmtree(project.root / ".git")


def servers(index, zenodo):
    return ("--upload", "--repository-url", index.url, "--zenodo-url", zenodo.url)
