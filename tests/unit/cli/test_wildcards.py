"""* and ? in a path, for shells that leave them to the program."""

from pathlib import Path

from support.wheels import make_wheel


def test_a_pattern_names_the_files_that_match(project):
    for name in ("a-1.0", "b-1.0", "b-2.0"):
        make_wheel(project.root / "out[1]", name=f"{name}-py3-none-any.whl")
    wheels = project.run("size", "--json", "out[1]/?-1.0*.whl").json["wheels"]
    assert [Path(wheel["path"]).name[:5] for wheel in wheels] == ["a-1.0", "b-1.0"]
    assert "*.zip: there is no such" in project.run("size", "out[1]/*.zip", status=2).stderr
    assert "matches 2 files" in project.run("shrink", "out[1]/b*", "-o", "x", status=2).stderr
    project.run("shrink", "out[1]/a*", "-o", "x")
    assert (project.root / "x/a-1.0-py3-none-any.whl").exists()
