"""A torch extension for two releases and two Pythons, from its YAML to a user's pip."""

import sys
from itertools import product

from support.commands import run
from support.project import PYPROJECT, Project
from support.servers import free_port, listening
from support.torch_operator import TORCH, TORCH_USE
from support.wheelkiln_itself import commit_and_tag

from wheelkiln.python import PythonVersion
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.python import pythons

CONFIG = """\
extensions:
  demo._ops:
    sources: [op.cpp]
    deps: [torch]
pythons: ["3.11", "3.12"]
variants:
  ops:
    manylinux: auto
    matrix:
      torch.version: ["2.13", "2.14"]
    local_version: "torch{torch}"
release:
  repository: none
  static_index: {folder: dist/index}
"""
USE = "import demo, torch; print(demo.twice([21.0]), torch.__version__, demo._ops.__file__)"


def test_pip_takes_the_right_build_from_each_url(tmp_path):
    project = Project(tmp_path / "project")
    project.write({"pyproject.toml": PYPROJECT + 'dynamic = ["dependencies"]'})
    project.write({"wheelkiln.yaml": CONFIG, "op.cpp": TORCH, "src/demo/__init__.py": TORCH_USE})
    commit_and_tag(project.root, "v1.0")
    project.run("toolchain", "install", "--needed")
    project.run("release", "--upload", "--no-zenodo")

    port, site = free_port(), project.root / "dist/index"
    with listening(port, sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", site, port):
        for version, torch in product(("3.11", "3.12"), ("2.13", "2.14")):
            base = pythons.require(
                BuildEnv.current(tmp_path), PythonVersion.parse(version)
            ).executable
            run(base, "-m", "venv", "--clear", "--without-pip", tmp_path / "user")
            python, url = tmp_path / "user/bin/python", f"http://127.0.0.1:{port}/torch{torch}/"
            pip = (sys.executable, "-m", "pip", "--python", python)
            # The bare name goes to this index alone. Only its requirements come from elsewhere.
            run(*pip, "--isolated", "install", "--no-deps", "--index-url", url, "demo")
            assert f"demo==1.0+torch{torch}" in run(*pip, "freeze").stdout
            run(*pip, "install", "--no-compile", f"demo==1.0+torch{torch}")
            answer, release, binary = run(python, "-I", "-c", USE).stdout.split()
            assert answer == "[42.0]" and release.startswith(f"{torch}.")
            assert f"cpython-{version.replace('.', '')}" in binary
