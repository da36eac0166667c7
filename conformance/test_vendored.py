"""libdeflate, which the package deflate vendors, built by its own CMakeLists.txt."""

import tomlkit
from support.commands import run
from support.project import Project
from support.releases import pass_the_gate
from support.tools import new_venv
from support.vendoring import from_sdist

CONFIG = """
libraries:
  libdeflate:
    cmake:
      source: libdeflate
      options: {LIBDEFLATE_BUILD_SHARED_LIB: OFF, LIBDEFLATE_BUILD_GZIP: OFF}
extensions:
  deflate:
    sources: [src/deflate.c]
    deps: [libdeflate]
packages: []
version: {file: src/deflate.c, pattern: 'MODULE_VERSION "(.+)"'}
defaults: {manylinux: auto}
"""


def test_libdeflate_from_the_tree_and_from_our_sdist(unpacked, tmp_path):
    project = Project(unpacked("deflate", "0.7.0"))
    document = tomlkit.parse((project.root / "pyproject.toml").read_text())
    document["build-system"] = {"requires": [], "build-backend": "wheelkiln.backend"}
    project.write({"pyproject.toml": tomlkit.dumps(document), "wheelkiln.yaml": CONFIG})
    wheel = project.wheel("--through-build")
    python = new_venv(tmp_path / "venv", wheel, "pytest")

    printed = run(python, "-I", "-m", "pytest", "-q", "tests", cwd=project.root).stdout
    assert printed.splitlines()[-1].startswith("56 passed")
    assert project.run("verify", wheel).stdout.endswith("verified\n")
    assert from_sdist(project).wheel("--through-build").read_bytes() == wheel.read_bytes()
    again = project.run("wheel", "--through-build").stderr
    assert "libdeflate with CMake" in again and "Building C object" not in again
    pass_the_gate(project, wheel)
