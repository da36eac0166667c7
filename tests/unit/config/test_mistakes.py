"""What a bad config is told."""

import pytest
from support.project import CONFIG


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("defaults:\n  mdoe: dbg", ["wheelkiln.yaml:2", "Did you mean mode?"]),
        ("defaults:\n  uses: [cdua]", ["wheelkiln.yaml:2", "Did you mean cuda?"]),
        ("defaults:\n  jobs: [1]", ["wheelkiln.yaml:2", "whole number"]),
        ("defaults:\n  jobs: 1\n  jobs: 2", ["wheelkiln.yaml:3", "2"]),
        ("defaults:\n  linkopts: [-Wl,-z,now]", ['Quote it: "-Wl,-z,now"']),
        ("defaults:\n  size_limit: 1.5Q", ["wheelkiln.yaml:2", "not a unit"]),
        ("defaults:\n  size_limit: 100", ["no unit"]),
        ("defaults:\n  cuda.capabilities: [sm_80a]", ["does not exist"]),
        ("defaults: {mode: fast, jbos: 1}\nvarients: {}", ["fastbuild", "jobs?", "variants?"]),
        ("format: 2", ["Upgrade wheelkiln"]),
    ],
)
def test_a_bad_file_gets_every_place_and_way_out_and_nothing_is_written(project, text, said):
    project.extension(config=f"{text}\n{CONFIG}")
    before = sorted(project.root.rglob("*"))

    message = project.run("wheel", status=2).stderr

    assert [words for words in said if words not in message] == []
    assert sorted(project.root.rglob("*")) == before


def test_a_cycle_is_named(project):
    project.write({"configs/a.yaml": "uses: [b]", "configs/b.yaml": "uses: [a]"})
    message = project.run("explain", "--config=a", status=2).stderr
    assert "configs/b.yaml:1" in message
    assert "a -> b -> a" in message


def test_an_unknown_variant_gets_a_suggestion(project):
    project.write({"wheelkiln.yaml": "variants: {gpu: {}}"})
    assert "Did you mean gpu?" in project.run("explain", "--variant=gpo", status=2).stderr
