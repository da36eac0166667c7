"""Whatever was built before, a wheel equals that of a clean build."""

import pytest
from support.edits import EDITS, Editor, hold_to_clean_builds


@pytest.mark.in_process
def test_after_random_edits_each_wheel_equals_a_clean_builds(project, tmp_path):
    wheels = hold_to_clean_builds(project, tmp_path, seed=0, count=len(EDITS))
    assert len(wheels) > len(EDITS)


def test_an_unchanged_member_is_not_deflated_again(project, monkeypatch):
    from wheelkiln import cli
    from wheelkiln.wheel import zipwriter

    Editor(project, 0)
    first, sizes, deflate = project.wheel("--variant=one").read_bytes(), [], zipwriter.deflate
    monkeypatch.setattr(zipwriter, "deflate", lambda c, *r: sizes.append(len(c)) or deflate(c, *r))
    assert cli.main(["-C", str(project.root), "wheel", "--variant=one"]) == 0
    assert 0 < sum(sizes) < 40_000
    assert next(project.root.glob("dist/*/*.whl")).read_bytes() == first
