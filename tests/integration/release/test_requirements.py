"""The wheels of one version state the same requirements, and uv installs what each one needs."""

import sys

import pytest
from support.commands import run
from support.releases import pure
from support.wheels import HEAD, make_wheel

from wheelkiln.config import Selection
from wheelkiln.errors import WheelkilnError
from wheelkiln.files import sha256_of
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.cell import load_cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.release.requirements import unify_requirements


@pytest.fixture
def wheels(project, tmp_path):
    cell = load_cell(pure(project).root, Selection())
    made = []
    for cpu in ("x86_64", "aarch64"):
        make_wheel(tmp_path, name=f"for_{cpu}-1.0-py3-none-any.whl")
        name = f"demo-1.0-py3-none-manylinux_2_17_{cpu}.whl"
        path = make_wheel(tmp_path, name=name, metadata=f"{HEAD}Requires-Dist: for_{cpu}\n")
        BuildRecord("default", "abc", sha256_of(path), {}, {}).write(path)
        made.append(Artifact(path, cell))
    return made


def test_uv_locks_what_each_architecture_needs(wheels, tmp_path):
    unify_requirements(wheels)
    assert [BuildRecord.read(wheel.path).commit for wheel in wheels] == ["abc", "abc"]

    (tmp_path / "wanted.txt").write_text("demo")
    uv = (sys.executable, "-m", "uv", "pip", "compile", "--no-cache", f"--python={sys.executable}")
    offline = ("--no-index", f"--find-links={tmp_path}")
    locked = run(*uv, *offline, "--universal", "wanted.txt", cwd=tmp_path).stdout
    assert "for-x86-64==1.0 ; platform_machine == 'x86_64'" in locked
    assert "for-aarch64==1.0 ; platform_machine == 'aarch64'" in locked

    digests = [sha256_of(wheel.path) for wheel in wheels]
    unify_requirements(wheels)
    assert [sha256_of(wheel.path) for wheel in wheels] == digests


def test_an_attested_wheel_is_not_changed(wheels):
    path = wheels[0].path
    path.with_name(f"{path.name}.publish.attestation").write_text("{}")
    digests = [sha256_of(wheel.path) for wheel in wheels]
    with pytest.raises(WheelkilnError, match="attested"):
        unify_requirements(wheels)
    assert [sha256_of(wheel.path) for wheel in wheels] == digests
