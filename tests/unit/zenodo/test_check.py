"""`zenodo check`, against the verdicts of a server that ran Zenodo's code."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wheelkiln.zenodo import jsonfile, rules, vocabulary
from wheelkiln.zenodo.findings import Findings

VERDICTS = Path(__file__).with_name("server-verdicts.jsonl").read_text("utf-8")
CASES = [json.loads(line) for line in VERDICTS.splitlines()]

# Whether an award exists is known only to the server.
NOT_OFFLINE = ['{"grants": [{"id": "10.13039/501100000780::1"}]}']


@pytest.fixture
def findings(project, zenodo):
    def check(content: str | bytes, status: int = 0) -> list[dict]:
        project.write({".zenodo.json": content})
        return zenodo("check", "--json", status=status).json["findings"]

    return check


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["file"] not in NOT_OFFLINE], ids=lambda c: c["file"]
)
def test_agrees_with_the_server(findings, case):
    refused = case["verdict"] == "refused"
    found = findings(case["file"], status=int(refused))
    assert all(each["line"] == 1 and each["mend"] for each in found)
    assert bool(found) or not (refused or "dropped" in case)


@pytest.mark.parametrize("file", NOT_OFFLINE)
def test_what_cannot_be_judged_offline_is_said_to_be_so(findings, file):
    assert [each["rule"] for each in findings(file)] == ["unverified"]


def test_licence_ids_map_to_what_the_server_stored():
    stored = [case for case in CASES if "rights" in case.get("stored_as", {})]
    assert stored
    for case in stored:
        named = json.loads(case["file"])["license"]
        known = vocabulary.find_license_id(named if isinstance(named, str) else named["id"])
        assert [{"id": vocabulary.load_licenses()[known]}] == case["stored_as"]["rights"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"keywords": "abc"}, "each letter"),
        ({"keyword": ["a"]}, "Did you mean keywords?"),
        ({"version": "1.0"}, "overrides the tag"),
        ({"publication_date": "2026-01"}, "every release"),
        ({"description": "a vector<int>"}, "<int>"),
        ({"description": "a vector&lt;int&gt;"}, "inside <p>"),
        ({"description": "very **fast**"}, "Markdown"),
        ({"creators": [{"name": "Acme, Inc."}]}, "splits"),
        ({"creators": []}, "Unknown"),
        ({"access_right": "closed"}, "no effect"),
        ({"communities": [{"identifier": "x"}]}, "no effect"),
        ({"doi": "10.5281/zenodo.1"}, "no effect"),
        ({"related_identifiers": []}, "link to the release's tag"),
        ({"language": "xyz"}, "ISO 639-3"),
    ],
)
def test_what_is_mangled_or_ignored_is_a_warning(findings, fields, said):
    (found,) = findings(json.dumps(fields))
    assert found["severity"] == "warning"
    assert said in f"{found['message']} {found['mend']}"


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        ('{\n "title": "abc"\n "license": "MIT"\n}', 3, "comma"),
        ('{"related_identifiers": [\n\n {"identifier": "10.1234/x"}]}', 3, "no relation"),
        ('{"related_identifiers": [{"identifier": "http://[", "relation": "cites"}]}', 1, "kind"),
        ('{\r\n"title": "a\\n\\"{",\r\n"license": "Apache 2.0"}', 3, "Did you mean Apache-2.0?"),
        ('{\n"title": "café"}'.encode("latin-1"), 2, "UTF-8"),
        ('{"publication_date": ""}', 1, "YYYY-MM-DD"),
        ('{"publication_date": "2026-02-30"}', 1, "YYYY-MM-DD"),
        ('{"language": "ger"}', 1, "deu"),
        ('{"upload_type": "image", "image_type": "fig"}', 1, "figure"),
        ("[]", 1, "an object"),
        ("", 1, "not valid JSON"),
        pytest.param("[" * 100_000, None, "nested", id="deep"),
    ],
)
def test_a_refusal_gives_the_line_and_the_fix(findings, content, line, said):
    (found,) = (each for each in findings(content, status=1) if each["severity"] == "error")
    assert found["line"] == line
    assert said in f"{found['message']} {found['mend']}"


def test_every_problem_of_a_named_file_comes_at_once(project):
    project.write({"other.json": '\ufeff{\n"title": "x",\n"version": 1\n}', "wheelkiln.yaml": "["})
    shown = project.run("zenodo", "check", "other.json", status=1).stdout
    assert all(f"error: other.json:{line}: " in shown for line in (1, 2, 3))


def test_a_missing_file_is_wrong_usage(zenodo):
    assert "zenodo write" in zenodo("check", status=2).stderr


@pytest.mark.parametrize("command", [(), ("write",), ("check",)])
def test_help_has_examples(project, command):
    assert "examples:\n  wheelkiln zenodo " in project.run("zenodo", *command, "--help").stdout


INNER_KEYS = ("name", "orcid", "gnd", "type", "id", "identifier", "relation", "start", "lat")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=20),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(INNER_KEYS), inner),
    max_leaves=8,
)


@settings(deadline=None, database=None, derandomize=True, max_examples=200)
@given(st.dictionaries(st.sampled_from(rules.KEYS), JSON, max_size=6))
def test_any_json_is_read_exactly_and_judged_at_a_line_it_has(fields):
    content = json.dumps(fields, indent=1, ensure_ascii=False).encode()
    assert jsonfile.parse(content, "file", Findings()).to_plain() == fields
    for found in rules.check_file(content, "file"):
        assert 1 < found.problem.location.line <= content.count(b"\n")
