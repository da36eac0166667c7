"""The scripts that `init --ci` writes, run as a CI system runs them."""

import os
import shutil

import pytest
from support.commands import run
from support.releases import CITABLE, servers, tagged
from support.tools import new_venv
from support.wheelkiln_itself import commit_and_tag, own_wheel

pytestmark = pytest.mark.usefixtures("credentials")


def test_the_ci_scripts_build_in_separate_jobs_and_release_in_one(project, index, zenodo, tmp_path):
    requires = f'requires = ["wheelkiln @ {own_wheel(tmp_path / "wheelkiln").as_uri()}"]'
    tagged(project, **{"pyproject.toml": CITABLE.replace("requires = []", requires)})
    project.run("init", "--ci")
    commit_and_tag(project.root, "1.0")
    python = new_venv(tmp_path / "venv", "pip")
    env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    run("sh", "ci/install.sh", cwd=project.root, env=env)

    for job in project.run("matrix").json["include"]:
        run("git", "clone", "--quiet", project.root, clone := tmp_path / job["variant"])
        run(
            "sh",
            "ci/build.sh",
            cwd=clone,
            env=env | {key.upper(): value for key, value in job.items()},
        )
        shutil.copytree(clone / "dist/wheels", project.root / "dist/wheels", dirs_exist_ok=True)
    run("sh", "ci/release.sh", *servers(index, zenodo)[1:], cwd=project.root, env=env)

    assert len(index.files()) == 4
    assert len(zenodo.handle.published()) == 1
