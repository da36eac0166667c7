"""`zenodo deposit` against the stand-in."""

import json
import re
import time

import pytest
from support.project import PYPROJECT
from support.servers import Front
from support.wheels import make_wheel
from support.zenodo_server import COMMUNITIES, TOKEN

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
        pyproject = project.root / "pyproject.toml"
        pyproject.write_text(
            re.sub('version = ".*"', f'version = "{version}"', pyproject.read_text())
        )
        directory = project.root / version
        if not directory.exists():
            make_wheel(directory, name=f"demo-{version}-py3-none-any.whl")
        return project.run(
            "zenodo", "deposit", directory, "--url", zenodo.url, "--json", *options, **how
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


def test_a_damaged_upload_is_noticed_and_fixed(deposit, zenodo):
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


TYPED = {
    "funding": [{"funder": {"id": "021nxhr62"}, "award": {"number": "7", "title": {"en": "Ours"}}}],
    "additional_descriptions": [{"description": "<p>Typed.</p>", "type": {"id": "other"}}],
    "subjects": [{"id": "mesh:D000001"}],
    "resource_type": {"id": "dataset"},
    "publisher": "A Laboratory",
    "copyright": "The authors",
}
TYPED_BESIDE = {
    "custom_fields": {"code:programmingLanguage": [{"id": "cuda"}]},
    "access": {"record": "public", "files": "restricted"},
}


@pytest.mark.parametrize("is_inherited", [False, True])
def test_what_people_typed_is_kept(project, deposit, zenodo, is_inherited):
    first = deposit(*["--publish"] * is_inherited).json["record"]
    typed = zenodo.handle.records[first]
    typed |= TYPED_BESIDE
    typed["metadata"] |= TYPED | {"description": "Outdated."}
    typed["metadata"]["creators"][0]["affiliations"] = [{"id": "01ggx4157"}]

    again = ("--record", first) * is_inherited
    outcome = deposit("--publish", *again, version="2.0" if is_inherited else "1.0").json

    record = zenodo.handle.records[outcome["record"]]
    assert (outcome["record"] != first) == is_inherited
    assert "MIT OR" in record["metadata"]["additional_descriptions"].pop(0)["description"]
    assert {key: record["metadata"][key] for key in TYPED} == TYPED
    assert {key: record[key] for key in TYPED_BESIDE} == TYPED_BESIDE
    assert record["metadata"]["creators"][0]["affiliations"] == [{"id": "01ggx4157"}]
    assert "Sorts a vector" in record["metadata"]["description"]


def test_what_the_project_states_is_written_beside_it(project, deposit, zenodo):
    record = zenodo.handle.records[deposit().json["record"]]
    record |= TYPED_BESIDE | {"file_options": {"default_preview": "demo-1.0-py3-none-any.whl"}}
    record["metadata"] |= TYPED
    project.write(
        {
            "wheelkiln.yaml": """
                zenodo:
                  access_right: open
                  upload_type: software
                  keywords: [gpu]
                  notes: Stated.
                  custom: {"code:codeRepository": "https://example.org/demo"}
                  grants: [{id: "777541"}, {id: "021nxhr62::7"}]
            """
        }
    )
    deposit()
    deposit()
    metadata = record["metadata"]
    assert (record["access"]["files"], metadata["resource_type"]) == ("public", {"id": "software"})
    assert metadata["subjects"] == [{"subject": "gpu"}, *TYPED["subjects"]]
    assert [d["type"]["id"] for d in metadata["additional_descriptions"]] == ["notes", "other"]
    assert metadata["funding"] == [
        *TYPED["funding"],
        {"funder": {"id": "00k4n6c32"}, "award": {"id": "00k4n6c32::777541"}},
    ]
    assert set(record["custom_fields"]) == {"code:codeRepository", "code:programmingLanguage"}
    assert record["file_options"]["default_preview"] == "demo-1.0-py3-none-any.whl"


def test_the_note_on_licences_follows_the_project_and_spares_typed_notes(project, deposit, zenodo):
    record = zenodo.handle.records[deposit().json["record"]]
    typed = {"description": "<p>Typed.</p>", "type": {"id": "notes"}}
    record["metadata"]["additional_descriptions"].append(typed)
    deposit()
    project.write({"CITATION.cff": CITATION.replace("[MIT, Apache-2.0]", "MIT")})
    deposit()
    assert record["metadata"]["additional_descriptions"] == [typed]


@pytest.mark.parametrize("is_headed", [True, False])
def test_release_notes_are_not_inherited(project, deposit, zenodo, is_headed):
    project.write({"CHANGELOG.md": "## 2.0\nSecond.\n\n## 1.0\nFirst.\n"})
    project.write({"wheelkiln.yaml": "release: {notes: CHANGELOG.md}"})
    first = zenodo.handle.records[deposit("--publish").json["record"]]
    texts = first["metadata"]["additional_descriptions"]
    if not is_headed:
        texts[-1]["description"] = "<p>First.</p>"
        first["files"]["manifest.json"] = {"key": "manifest.json"}
    texts += TYPED["additional_descriptions"]

    second = deposit("--record", first["id"], version="2.0").json["record"]

    said = json.dumps(zenodo.handle.records[second]["metadata"])
    assert [said.count(word) for word in ("First.", "Second.", "Typed.")] == [0, 1, 1]


@pytest.mark.parametrize(
    ("stated", "rights"),
    [
        ("LicenseRef-Proprietary", [{"title": {"en": "LicenseRef-Proprietary"}}]),
        ("MIT AND LicenseRef-EULA", [{"id": "mit"}, {"title": {"en": "LicenseRef-EULA"}}]),
        ("Unicode-3.0", [{"title": {"en": "Unicode-3.0"}}]),
    ],
)
def test_a_licence_that_zenodo_lacks_is_deposited(project, deposit, zenodo, stated, rights):
    project.write(
        {
            "CITATION.cff": CITATION.replace("license: [MIT, Apache-2.0]", ""),
            "pyproject.toml": f'[project]\nname = "demo"\nversion = "1.0"\nlicense = "{stated}"',
        }
    )
    deposit("--publish")
    assert zenodo.handle.published()[0]["metadata"]["rights"] == rights


def test_grants_and_communities_are_deposited(project, deposit, zenodo):
    block = {
        "grants": [{"id": "10.13039/100000001::AB/12"}, {"id": "00k4n6c32::unlisted"}],
        "communities": [{"identifier": "gpu"}, {"identifier": "physics"}],
    }
    project.write({"wheelkiln.yaml": json.dumps({"zenodo": block})})
    assert "does not list the grant '00k4n6c32::unlisted'" in deposit().stderr
    assert zenodo.handle.inclusion_requests == []

    deposit("--publish")
    (record,) = zenodo.handle.published()
    record["parent"]["communities"] = {"ids": [COMMUNITIES["gpu"]]}
    deposit("--publish")

    assert record["metadata"]["funding"] == [
        {"funder": {"id": "021nxhr62"}, "award": {"id": "021nxhr62::AB/12"}},
        {"funder": {"id": "00k4n6c32"}, "award": {"number": "unlisted"}},
    ]
    asked = [(record["id"], COMMUNITIES[name]) for name in ("gpu", "physics")]
    assert zenodo.handle.inclusion_requests == asked


@pytest.mark.parametrize(
    ("block", "said"),
    [
        ({"communities": [{"identifier": "gpus"}]}, "no community 'gpus'"),
        ({"grants": [{"id": '10.13039/"1::2'}]}, "by its ROR id"),
        ({"license": "Apache-2"}, "does not know the licence"),
    ],
)
def test_an_unknown_name_stops_it_before_anything_is_made(project, deposit, zenodo, block, said):
    project.write({"wheelkiln.yaml": json.dumps({"zenodo": block})})
    assert said in deposit(status=2).stderr
    assert zenodo.handle.records == {}


def test_a_community_that_refuses_is_named_and_the_others_are_asked(project, deposit, zenodo):
    communities = [{"identifier": "closed"}, {"identifier": "gpu"}]
    project.write({"wheelkiln.yaml": json.dumps({"zenodo": {"communities": communities}})})
    said = deposit("--publish", status=1).stderr
    assert all(part in said for part in ("Published on Zenodo", "closed: ", "only allowed"))
    assert [key for _, key in zenodo.handle.inclusion_requests] == [COMMUNITIES["gpu"]]


@pytest.mark.parametrize("tag", ["v1.0", "demo-1.0"])
def test_files_are_not_taken_for_deposited_when_github_archived_the_version(deposit, zenodo, tag):
    archive = zenodo.handle.archive_from_github("Demo", tag)
    for options in ((), ("--record", archive["id"])):
        outcome = deposit("--publish", *options, status=1).json
        assert (outcome["record"], outcome["from_github"]) == (archive["id"], True)
    assert list(zenodo.handle.records) == [archive["id"]]

    own = deposit("--publish", "--record", "new").json
    assert own["record"] != archive["id"]
    assert deposit("--publish").json == own


@pytest.mark.in_process
def test_items_typed_into_a_list_that_the_project_states_are_kept(project, deposit, zenodo):
    block = {
        "related_identifiers": [{"identifier": "10.1234/stated", "relation": "cites"}],
        "keywords": ["stated"],
        "references": ["\u201cStated\u201d."],
        "contributors": [{"name": "Stated", "type": "Other"}],
        "dates": [{"start": "2020-01-01", "type": "Collected"}],
    }
    project.write({"wheelkiln.yaml": json.dumps({"zenodo": block})})
    record = zenodo.handle.records[deposit().json["record"]]
    link = {"identifier": "10.1234/typed", "scheme": "doi", "relation_type": {"id": "cites"}}
    typed = {
        "related_identifiers": link,
        "subjects": {"subject": "typed"},
        "references": {"reference": "Typed."},
        "contributors": {"person_or_org": {"type": "organizational", "name": "Typed"}},
        "dates": {"date": "2021-01-01", "type": {"id": "collected"}},
    }
    record["metadata"]["references"] = [{"reference": '"Stated".'}]  # As a real server stores it.
    for key, item in typed.items():
        record["metadata"][key].append(item)
    block["related_identifiers"][0]["relation"] = "isCitedBy"
    project.write({"wheelkiln.yaml": json.dumps({"zenodo": block})})

    deposit()

    for key, item in typed.items():
        assert record["metadata"][key][1:] == [item]
    assert record["metadata"]["related_identifiers"][0]["relation_type"] == {"id": "iscitedby"}


@pytest.mark.in_process
def test_terms_that_another_server_lacks_are_written_as_text(deposit, zenodo):
    zenodo.handle.missing_terms = {"notes", "apache-2.0"}
    record = zenodo.handle.records[deposit().json["record"]]
    record["metadata"]["additional_descriptions"] += TYPED["additional_descriptions"]
    deposit()
    notes, *others = record["metadata"]["additional_descriptions"]
    assert (notes["type"], others) == ({"id": "other"}, TYPED["additional_descriptions"])
    assert "MIT OR Apache-2.0" in notes["description"]
    assert record["metadata"]["rights"] == [{"id": "mit"}, {"title": {"en": "Apache-2.0"}}]


@pytest.mark.in_process
def test_release_notes_keep_their_lists_and_their_text(project, deposit, zenodo):
    project.write({"CHANGELOG.md": "## 1.0\n- one\n- a vector<int>\n"})
    record = zenodo.handle.records[deposit().json["record"]]
    notes = record["metadata"]["additional_descriptions"][-1]["description"]
    assert notes.endswith("<ul>\n<li>one</li>\n<li>a vector&lt;int&gt;</li>\n</ul>")


@pytest.mark.in_process
@pytest.mark.parametrize("path", ["/api/user/records", "/api/records"])
@pytest.mark.parametrize(
    "answer", [b"[1]", b'"text"', b"null", b"<html>", b"", b'{"hits": []}', b'{"errors": 1}']
)
def test_an_answer_of_another_form_is_an_error(deposit, zenodo, path, answer):
    zenodo.meddle = lambda request, act: (200, {}, answer) if request[1].startswith(path) else act()
    assert f" {path.removeprefix('/api')}" in deposit(status=1).stderr
