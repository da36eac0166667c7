"""Which installation stands for a version of Python."""

import shutil

import pytest

from tests.support.tools import TOOLCHAINS, with_toolchain
from wheelkiln.python import PythonVersion
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.python import pythons

FREE_THREADED = PythonVersion(14, is_free_threaded=True)

PREFIX = TOOLCHAINS / "python-3.14t"
REAL = PREFIX / "bin/python3.14t"


@pytest.fixture
def env(project):
    with_toolchain("python-3.14t")
    root = project.root
    homes = {"PYENV_ROOT": f"{root}/pyenv", "UV_PYTHON_INSTALL_DIR": f"{root}/uv"}
    return BuildEnv.current(root)._replace(variables={"PATH": f"{root}/a:{root}/b", **homes})


@pytest.mark.parametrize("directory", ["b", "pyenv/versions/3.14.0t/bin", "uv/cpython-3.14.0/bin"])
def test_a_failing_shim_is_passed_over_and_nothing_is_started_twice(project, env, directory):
    log = project.root / "log"
    project.script("a/python3.14t", f"echo shim >> {log}; exit 127")
    project.script(f"{directory}/python3.14t", f'echo real >> {log}; exec {REAL} "$@"')
    assert [pythons.find(env, FREE_THREADED).abi for _ in range(2)] == ["cp314t", "cp314t"]
    assert log.read_text().split() == ["shim", "real"]


def test_a_free_threaded_python_is_not_the_ordinary_one(project, env):
    project.script("a/python3.14", f'exec {REAL} "$@"')
    assert pythons.find(env, PythonVersion(14)) is None
    assert pythons.find(env, FREE_THREADED).version == FREE_THREADED


def test_one_without_headers_serves_only_until_there_is_a_better_one(project, env):
    bare = project.root / "bare"
    (bare / "bin").mkdir(parents=True)
    shutil.copy(REAL, bare / "bin")
    (bare / "lib").symlink_to(PREFIX / "lib")
    project.script("a/python3.14t", f'exec {bare}/bin/python3.14t "$@"')
    assert not pythons.find(env, FREE_THREADED).has_headers
    project.script("b/python3.14t", f'exec {REAL} "$@"')
    assert pythons.find(env, FREE_THREADED).has_headers
