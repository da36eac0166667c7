"""What stops a release before anything is built or uploaded."""

import socket

import pytest
from support.project import CONFIG
from support.releases import CITABLE, servers, tagged
from support.wheelkiln_itself import commit_and_tag

from wheelkiln import http

pytestmark = pytest.mark.usefixtures("credentials")


@pytest.mark.parametrize(
    ("committed", "uncommitted", "env", "status", "said"),
    [
        ({}, {"csrc/new.cpp": ""}, {}, 1, "?? csrc/new.cpp"),
        ({"pyproject.toml": CITABLE.replace("1.0", "1.1")}, {}, {}, 1, "git tag v1.1"),
        (
            {"wheelkiln.yaml": CONFIG + "variants: {a: {}, b: {}}"},
            {},
            {},
            2,
            "a and b would get one file name",
        ),
        (
            {"wheelkiln.yaml": CONFIG + "defaults: {cxx: c++}\nrelease: {zenodo_record: new}"},
            {},
            {"CXX": "g++"},
            2,
            "$CXX overrides cxx",
        ),
        ({}, {}, {"CFLAGS": "-DX"}, 2, "$CFLAGS adds flags"),
        ({}, {}, {"LDFLAGS": "-lm"}, 2, "$LDFLAGS adds flags"),
        ({}, {}, {"NVCC_APPEND_FLAGS": "-G"}, 2, "$NVCC_APPEND_FLAGS adds flags"),
        ({"CHANGELOG.md": "## 1.0.1"}, {}, {}, 2, "has no heading with 1.0"),
        ({".zenodo.json": '{"title": "Demo"\n"version": "1"}'}, {}, {}, 1, ".zenodo.json:2"),
        ({}, {}, {"ZENODO_TOKEN": ""}, 2, "ZENODO_TOKEN is not set"),
    ],
)
@pytest.mark.in_process
def test_it_stops_before_building_or_uploading(
    project, index, zenodo, committed, uncommitted, env, status, said
):
    tagged(project, **committed).write(uncommitted)
    assert said in project.run("release", *servers(index, zenodo), env=env, status=status).stderr
    assert (index.requests, zenodo.requests) == ([], [])
    assert not list(project.root.rglob("*.whl"))


def test_a_tag_on_an_earlier_commit_gets_advice_that_works(project):
    tagged(project).write({"NOTICE": "Later."})
    commit_and_tag(project.root, "other")
    said = project.run("release", status=1).stderr
    assert "v1.0 is on another commit" in said
    assert "git tag --force v1.0" in said


@pytest.mark.in_process
def test_an_index_that_is_down_is_noticed_before_building(project, monkeypatch):
    monkeypatch.setattr(http._READS_AGAIN, "backoff_factor", 0)
    tagged(project, config="")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}/"
        said = project.run("release", "--upload", "--repository-url", url, status=1).stderr
    assert "Connection refused" in said
    assert not list(project.root.rglob("*.whl"))
