"""Hidden directories are never searched, and `shrink` removes those that it left."""

import pytest
from support.wheels import make_sdist, make_wheel

from wheelkiln.files import scratch_directory
from wheelkiln.pipeline.artifacts import WHEELS, Artifact
from wheelkiln.release.collecting import collect_sdist
from wheelkiln.release.manifest import released_files


def test_wheels_manifests_and_attestations_in_them_are_not_found(tmp_path):
    named = tmp_path / ".named"
    wheel = make_wheel(named / "deep")
    hidden = make_wheel(named / "deep/.venv/lib")
    hidden.with_name("manifest.json").write_text("{")
    hidden.with_name("demo-1.0.tar.gz.publish.attestation").write_text("{}")

    assert released_files([named], WHEELS) == [wheel]
    assert released_files([hidden], WHEELS) == [hidden]
    collect_sdist(Artifact(make_sdist(tmp_path / "built")), tmp_path / "out", [named])
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["demo-1.0.tar.gz"]


@pytest.mark.parametrize("has_lock", [True, False])
def test_shrink_removes_only_what_a_killed_run_left(project, tmp_path, has_lock):
    out = tmp_path / "out"
    out.mkdir()
    with scratch_directory(out, ".shrink-") as running:
        killed = out / ".shrink-a1b2_3d4"
        make_wheel(killed / "tmpa1b2c3d4")
        if has_lock:
            (killed / ".lock").touch()
        kept = [make_wheel(running), make_wheel(out / ".shrink-settings")]
        project.run("shrink", make_wheel(tmp_path), "-o", out)

        assert not killed.exists()
        assert all(path.exists() for path in kept)
