"""`zenodo deposit` against the stand-in."""

import json
import time

import pytest
from support.project import PYPROJECT
from support.servers import Front
from support.wheels import make_wheel
from support.zenodo_server import TOKEN

CITATION = """
cff-version: 1.2.0
message: Cite this.
title: Demo
abstract: Sorts a vector<int>.
license: [MIT, Apache-2.0]
authors:
  - {given-names: Given, family-names: Family}
  - {name: "Example, Inc."}
"""


@pytest.fixture
def deposit(project, zenodo):
    project.write({"pyproject.toml": PYPROJECT, "CITATION.cff": CITATION})

    def run(*options, version="1.0", **how):
        folder = project.root / version
        if not folder.exists():
            make_wheel(folder, name=f"demo-{version}-py3-none-any.whl")
        return project.run(
            "zenodo", "deposit", folder, "--url", zenodo.url, "--json", *options, **how
        )

    return run


def test_it_stays_a_draft_until_told_and_is_published_once(deposit, zenodo):
    draft = deposit().json
    assert (draft["published"], zenodo.handle.published()) == (False, [])

    assert deposit("--publish").json == deposit("--publish").json
    (record,) = zenodo.handle.records.values()
    assert record["pids"]["doi"]["identifier"] == draft["doi"]
    assert record["is_published"]
    assert record["metadata"]["rights"] == [{"id": "mit"}, {"id": "apache-2.0"}]
    assert "vector&lt;int&gt;" in record["metadata"]["description"]
    assert [c["person_or_org"]["type"] for c in record["metadata"]["creators"]] == [
        "personal",
        "organizational",
    ]
    assert sum(request[0] == "PUT" and "content" in request[1] for request in zenodo.requests) == 1


def test_versions_join_the_configured_record_and_none_is_published_twice(project, deposit, zenodo):
    first = deposit("--publish").json["record"]
    assert f"zenodo_record: {first}" in deposit(version="2.0", status=2).stderr
    concept = zenodo.handle.records[first]["parent"]["id"]
    project.write({"wheelkiln.yaml": f"release: {{zenodo_record: {concept}}}"})

    for version in ("2.0", "1.0", "2.0"):
        deposit("--publish", version=version)

    assert [
        (r["parent"]["id"], r["metadata"]["version"]) for r in zenodo.handle.records.values()
    ] == [(concept, "1.0"), (concept, "2.0")]
    make_wheel(project.root / "1.0", {"changed.py": b""})
    assert "release a new version" in deposit("--publish", status=1).stderr


def test_a_draft_is_found_again_on_a_later_page(deposit, zenodo):
    draft = deposit().json
    for number in range(60):
        zenodo.handle._add("1", {"title": f"Other {number}"})
    assert deposit().json == draft


def test_another_versions_draft_and_its_files_are_not_overwritten(deposit, zenodo):
    record = ("--record", deposit("--publish").json["record"])
    draft = deposit(*record, version="2.0").json["record"]
    assert "unfinished draft of version 2.0" in deposit(*record, version="3.0", status=1).stderr
    zenodo.handle.records[draft]["files"]["paper.pdf"] = {"key": "paper.pdf", "status": "completed"}
    assert "also holds paper.pdf" in deposit(*record, version="2.0", status=1).stderr


def test_errors_in_a_2xx_answer_stop_it(project, deposit, zenodo):
    def with_errors(request, act):
        status, headers, body = act()
        errors = {"errors": [{"field": "metadata.languages", "messages": ["Invalid value."]}]}
        return (
            status,
            headers,
            json.dumps(json.loads(body) | errors).encode() if request[0] == "PUT" else body,
        )

    zenodo.meddle = with_errors
    assert "metadata.languages: Invalid value." in deposit("--publish", status=1).stderr
    assert zenodo.handle.published() == []


def test_a_damaged_upload_is_noticed_and_mended(deposit, zenodo):
    def damaging(request, act):
        return zenodo.handle(*request[:3], request[3] + b"!") if "content" in request[1] else act()

    plain, zenodo.meddle = zenodo.meddle, damaging
    assert "md5" in deposit("--publish", status=1).stderr
    zenodo.meddle = plain
    assert deposit("--publish").json["published"]


def test_a_rate_limit_is_waited_for_and_creation_is_not_retried_blindly(deposit, zenodo):
    times = []

    def limited(request, act):
        if request[:2] != ("POST", "/api/records"):
            return act()
        times.append(time.monotonic())
        return (429, {"Retry-After": 1}, b"{}") if len(times) == 1 else act() and (502, {}, b"")

    zenodo.meddle = limited
    deposit(status=1)
    assert len(times) == 2
    assert times[1] - times[0] >= 1
    deposit()
    assert len(zenodo.handle.records) == 1


def test_the_token_is_neither_printed_nor_sent_on(deposit, zenodo):
    with Front(lambda *_: (200, {}, b"{}")) as elsewhere:
        zenodo.meddle = lambda *_: (
            302,
            {"Location": elsewhere.url},
            json.dumps({"message": TOKEN}).encode(),
        )
        said = deposit(status=1).output
    assert elsewhere.requests == []
    assert TOKEN not in said
    assert "two-lines" not in deposit(env={"ZENODO_TOKEN": "two-lines\nof it"}, status=2).output
    assert "not set" in deposit(env={"ZENODO_TOKEN": ""}, status=2).stderr
