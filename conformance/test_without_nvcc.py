"""The README's two commands, in a fresh clone on a machine that has no CUDA."""

import os
import re
from pathlib import Path

import pytest
from support.commands import run
from support.project import Project
from support.tools import gpu_targets, require
from support.wheelkiln_itself import own_git_url

# In a mount namespace of its own, where an empty directory covers the machine's toolkits.
HIDING_CUDA = 'for d in /usr/local/cuda*/; do [ ! -d "$d" ] || mount -t tmpfs none "$d"; done; "$@"'


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    directory = tmp_path_factory.mktemp("machine")
    run(
        "git",
        "clone",
        "-q",
        own_git_url(directory / "origin").removeprefix("git+"),
        directory / "clone",
    )
    return directory / "clone"


def leads_to_another_nvcc(directory):
    is_covered = str((directory / "nvcc").resolve()).startswith("/usr/local/cuda")
    return ".venv" in directory.parts or ((directory / "nvcc").exists() and not is_covered)


def without_cuda(clone, *command, status=0):
    path = [
        directory for directory in os.get_exec_path() if not leads_to_another_nvcc(Path(directory))
    ]
    env = {"PATH": os.pathsep.join(path), "CUDA_HOME": "", "CUDA_PATH": "", "PIP_COMPILE": "0"}
    env |= {"WHEELKILN_CACHE_DIR": clone.with_name("cache"), "WHEELKILN_REQUIRE_TOOLS": "1"}
    unshare = (require("unshare", "apt-get install util-linux"), "--map-root-user", "--mount")
    return run(*unshare, "sh", "-c", HIDING_CUDA, "-", *command, cwd=clone, env=env, status=status)


def test_the_first_command_builds_the_cuda_wheel_with_nvcc_from_pypi(clone, tmp_path):
    without_cuda(clone, "sh", "-c", "command -v nvcc || ls /usr/local/cuda/bin/nvcc", status=2)

    said = without_cuda(clone, "./scripts/nox").output

    assert "with nvcc from PyPI" in said
    (ninja,) = clone.glob("examples/fastops/build/cuda-*/build.ninja")
    assert re.search(rf"{re.escape(str(clone))}/\.venv/\S+/bin/nvcc", ninja.read_text())
    (wheel,) = clone.glob("examples/fastops/dist/cuda/*.whl")
    assert gpu_targets(Project(tmp_path / "empty").binary(wheel)) == {
        "sm_75",
        "sm_80",
        "sm_86",
        "sm_90",
        "ptx_90",
    }


def test_the_second_command_runs_tests_that_need_nvcc(clone):
    """A part of the suite stands for all of it, which takes ten minutes."""
    part = "tests/integration/audit/test_gpu_code.py"
    assert " passed" in without_cuda(clone, "./scripts/nox", "-s", "tests", "--", part).stdout
