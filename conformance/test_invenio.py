"""Deposits to a real InvenioRDM on loopback. The server's own answers are the judge."""

import json
import re
import secrets

import pytest
from support.invenio import running_invenio
from support.project import Project
from support.releases import CITABLE
from support.servers import Front, pypiserver
from support.wheelkiln_itself import commit_and_tag


@pytest.fixture(scope="module")
def invenio():
    with running_invenio() as server:
        yield server


class Demo(Project):
    """A project with a title that no other test has."""

    def __init__(self, root, invenio):
        super().__init__(root)
        self.invenio = invenio
        self.title = f"Demo {secrets.token_hex(4)}"
        self.env = {"ZENODO_TOKEN": invenio.token, "NO_PROXY": "127.0.0.1"}

    def commit(self, version="1.0", *, pyproject=CITABLE, record="new", **block):
        config = {
            "packages": ["src/demo"],
            "zenodo": {"title": self.title, **block},
            "release": {"zenodo_record": record},
        }
        self.write(
            {
                "pyproject.toml": pyproject.replace('"1.0"', f'"{version}"'),
                "wheelkiln.yaml": json.dumps(config),
                "src/demo/__init__.py": "",
            }
        )
        commit_and_tag(self.root, f"v{version}")

    def deposit(self, *options, status=0):
        self.invenio.record_ids()  # A draft is found by the search, which lags.
        sdist = self.run("sdist").stdout.splitlines()[0]
        command = ("zenodo", "deposit", sdist, "--url", self.invenio.url, "--json", *options)
        return self.run(*command, env=self.env, status=status)

    def refusal(self, *options):
        """The error of a deposit that leaves no trace on the server."""
        before = (self.invenio.record_ids(), set(self.invenio.public_dois))
        said = self.deposit("--publish", *options, status=2).stderr
        assert (self.invenio.record_ids(), self.invenio.public_dois) == before
        return said

    def metadata(self, outcome):
        path = f"/records/{outcome['record']}" + ("" if outcome["published"] else "/draft")
        return self.invenio.api("GET", path)["metadata"]


@pytest.fixture
def demo(tmp_path, invenio):
    return Demo(tmp_path / "project", invenio)


def test_versions_join_a_record_with_a_stock_id(demo, invenio):
    demo.commit()
    first = demo.deposit("--publish").json
    assert re.fullmatch("[0-9a-z]{5}-[0-9a-z]{5}", first["record"])
    assert first["doi"] in invenio.public_dois
    assert invenio.is_open_to_anyone(first["record"], "demo-1.0.tar.gz")
    assert demo.deposit("--publish").json == first

    demo.commit("2.0", record=first["record"])
    second = demo.deposit("--publish").json
    assert demo.deposit("--publish", "--record", first["record"]).json == second
    latest = invenio.api("GET", f"/records/{first['record']}/versions/latest")
    assert (latest["id"], latest["versions"]["index"]) == (second["record"], 2)


def test_a_restriction_holds_against_an_edited_file(demo, invenio):
    demo.commit("0.9")
    demo.run("zenodo", "write")
    path = demo.root / ".zenodo.json"
    path.write_text(path.read_text().replace("A demonstration.", "Reworded by hand."))
    demo.commit(access_right="restricted")
    assert "access_right is 'open', but wheelkiln.yaml:1 says 'restricted'" in demo.refusal()

    path.write_text(path.read_text().replace('"open"', '"restricted"'))
    demo.commit("1.1", access_right="restricted")
    outcome = demo.deposit("--publish").json
    assert not invenio.is_open_to_anyone(outcome["record"], "demo-1.1.tar.gz")
    assert demo.metadata(outcome)["description"] == "Reworded by hand."


def test_an_embargo_holds(demo, invenio):
    demo.commit(access_right="embargoed", embargo_date="2099-01-01")
    outcome = demo.deposit("--publish").json
    assert not invenio.is_open_to_anyone(outcome["record"], "demo-1.0.tar.gz")


def test_a_private_project_is_refused(demo):
    demo.commit(pyproject=CITABLE + 'classifiers = ["Private :: Do Not Upload"]\n')
    assert "Private :: Do Not Upload" in demo.refusal()


def test_a_rehearsal_leaves_a_draft_whose_notes_keep_their_list(demo, invenio, tmp_path):
    demo.write({"CHANGELOG.md": "## 1.0.0\n### Added\n- one\n- a vector<int>\n"})
    demo.commit()
    (tmp_path / "index").mkdir()
    with pypiserver(tmp_path / "index") as forward, Front(forward) as index:
        # Both names lead to loopback.
        sections = "".join(f"[{name}]\nrepository = {index.url}\n" for name in ("pypi", "testpypi"))
        (tmp_path / ".pypirc").write_text(f"[distutils]\nindex-servers = pypi testpypi\n{sections}")
        env = demo.env | {
            "HOME": tmp_path,
            "TWINE_USERNAME": "any",
            "TWINE_PASSWORD": "any-password",
        }
        servers = ("--index-url", f"{index.url}simple/", "--zenodo-url", invenio.url)
        release = ("release", "--upload", "--json", *servers, "--repository")

        draft = demo.run(*release, "testpypi", env=env).json["zenodo"]
        assert not draft["published"]
        assert draft["doi"] not in invenio.public_dois
        assert draft["record"] in invenio.record_ids()

        published = demo.run(*release, "pypi", env=env).json["zenodo"]
    assert published["doi"] == draft["doi"]
    assert draft["doi"] in invenio.public_dois
    (notes,) = demo.metadata(published)["additional_descriptions"]
    assert re.findall("<li>(.*)</li>", notes["description"]) == ["one", "a vector&lt;int&gt;"]


def test_another_projects_record_is_refused_unless_it_was_renamed(demo, invenio):
    demo.commit(access_right="restricted")
    record = demo.deposit("--publish").json["record"]
    demo.commit("7.0", pyproject=CITABLE.replace('"demo"', '"unrelated"'), record=record)
    assert "another project" in demo.refusal()

    renamed = demo.deposit("--publish", "--formerly", "demo").json
    assert invenio.api("GET", f"/records/{record}/versions/latest")["id"] == renamed["record"]
    assert not invenio.is_open_to_anyone(renamed["record"], "unrelated-7.0.tar.gz")


def test_a_licence_expression(demo):
    expression = "(MIT OR Apache-2.0) AND LicenseRef-EULA"
    demo.commit(pyproject=CITABLE.replace("MIT", expression))
    demo.deposit()
    metadata = demo.metadata(demo.deposit("--publish").json)
    rights = [right.get("id") or right["title"]["en"] for right in metadata["rights"]]
    assert rights == ["mit", "apache-2.0", "LicenseRef-EULA"]
    (notes,) = metadata["additional_descriptions"]
    assert expression in notes["description"]


def test_a_licence_that_only_zenodo_has(demo):
    demo.commit(license="other-open")
    assert demo.metadata(demo.deposit("--publish").json)["rights"] == [
        {"title": {"en": "other-open"}}
    ]


def test_what_was_typed_on_the_page_survives_a_rerun_and_a_new_version(demo, invenio):
    block = {
        "related_identifiers": [{"identifier": "https://doi.org/10.1234/ABC", "relation": "cites"}],
        "keywords": ["R&D"],
        "references": ["Family, G. (2020). \u201cSorting\u201d & more."],
        "contributors": [{"name": "Stated, Given", "type": "Other"}],
        "dates": [{"start": "2020-01-01", "type": "Collected"}],
        "locations": [{"place": "Stated", "lat": 1.5, "lon": 2.5}],
        "language": "en",
        "notes": "Stated notes.",
    }
    demo.commit(**block)
    path = f"/records/{demo.deposit().json['record']}/draft"
    draft = invenio.api("GET", path)
    person = {"type": "organizational", "name": "Typed"}
    link = {"identifier": "10.1234/typed", "scheme": "doi", "relation_type": {"id": "cites"}}
    typed = {
        "related_identifiers": link,
        "subjects": {"subject": "typed"},
        "references": {"reference": "Typed."},
        "contributors": {"person_or_org": person, "role": {"id": "other"}},
        "dates": {"date": "2021-01-01", "type": {"id": "collected"}},
        "languages": {"id": "deu"},
        "additional_descriptions": {"description": "<p>Typed.</p>", "type": {"id": "other"}},
    }
    for key, item in typed.items():
        draft["metadata"][key].append(item)
    draft["metadata"]["locations"]["features"].append({"place": "Typed"})
    draft["metadata"]["rights"] = [{"id": "mit"}]
    saved = invenio.api("PUT", path, draft)["metadata"]
    assert [len(saved[key]) for key in typed] == [2] * len(typed)

    first = demo.deposit("--publish").json
    demo.commit("2.0", record=first["record"], **block)
    for outcome in (first, demo.deposit("--publish").json):
        metadata = demo.metadata(outcome)
        for key in (*typed, "locations"):
            assert metadata[key] == saved[key]


def test_a_grant_and_a_community(demo, invenio):
    body = {"slug": "gpu", "metadata": {"title": "GPU"}, "access": {"visibility": "public"}}
    community = invenio.api("POST", "/communities", body)
    demo.commit(grants=[{"id": "00k4n6c32::777541"}], communities=[{"identifier": "gpu"}])
    outcome = demo.deposit("--publish").json
    assert demo.deposit("--publish").json == outcome

    (grant,) = demo.metadata(outcome)["funding"]
    assert (grant["funder"]["id"], grant["award"]) == ("00k4n6c32", {"number": "777541"})
    invenio.record_ids()
    (request,) = invenio.api("GET", f"/records/{outcome['record']}/requests")["hits"]["hits"]
    assert request["receiver"] == {"community": community["id"]}
