"""`zenodo write`: what goes into the file, and when the file is replaced."""

import json
import shutil

import pytest
from support.inprocess import InProcessProject
from support.project import PYPROJECT

from wheelkiln.config.project import load_project
from wheelkiln.zenodo.metadata import gather_metadata

CITABLE = PYPROJECT + 'license = "MIT"\nauthors = [{ name = "Given Family" }]\nkeywords = ["GPU"]\n'
ORCID = "0000-0002-1825-0097"  # ORCID's own example


@pytest.fixture
def file(project):
    project.write({"pyproject.toml": CITABLE})
    return project.root / ".zenodo.json"


@pytest.fixture
def written(project, zenodo, file):
    """The keys that these files give. Whatever is written must pass both checks."""

    def write(files: dict) -> dict:
        project.write(files)
        zenodo("write")
        zenodo("write", "--check")
        zenodo("check")
        return json.loads(file.read_bytes())

    return write


def test_pyproject_alone_is_enough(written, zenodo):
    fields = written({})
    del fields["$generated"]
    assert fields == {
        "title": "demo",
        "description": "A demonstration.",
        "license": "MIT",
        "upload_type": "software",
        "creators": [{"name": "Given Family"}],
        "access_right": "open",
        "keywords": ["GPU"],
    }
    assert zenodo("check", "--json").json["findings"] == []


def test_a_citation_file_as_windows_saves_it(written):
    citation = f"""\
cff-version: 1.2.0
title: Démo
version: 1.10
date-released: 2026-01-02
abstract: |
  Sorts a vector<int>
  & more.

  Fast.
license: [MIT]
keywords: [gpu, 3.10, no]
authors:
  - given-names: Given
    name-particle: van
    family-names: Família
    name-suffix: ", Jr."
    orcid: https://orcid.org/{ORCID}
    affiliation: An Institute
  - name: The Demo Team
  - alias: handle
  - given-names: Mononym
"""
    fields = written({"CITATION.cff": citation.replace("\n", "\r\n").encode("utf-8-sig")})
    assert (fields["title"], fields["license"]) == ("Démo", "MIT")
    assert fields["description"] == "<p>Sorts a vector&lt;int&gt; &amp; more.</p>\n<p>Fast.</p>"
    assert fields["keywords"] == ["gpu", "3.10", "no"]
    assert fields["creators"] == [
        {"name": "van Família Jr., Given", "affiliation": "An Institute", "orcid": ORCID},
        {"name": "The Demo Team"},
        {"name": "handle"},
        {"name": "Mononym"},
    ]
    assert not {"version", "publication_date", "notes"} & fields.keys()


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("title: 1.10", "title", "1.10"),
        ("keywords: one", "keywords", ["one"]),
        ("keywords: []", "keywords", None),
        ("description: a<b & c", "description", "<p>a&lt;b &amp; c</p>"),
        ("description: a <b>bold</b> one", "description", "a <b>bold</b> one"),
        ("license: {id: other-open}", "license", "other-open"),
        ("grants: [{id: 777541}]", "grants", [{"id": "777541"}]),
        ("locations: {place: P, lat: 1.5}", "locations", [{"place": "P", "lat": 1.5}]),
    ],
)
def test_the_block_comes_last(written, line, key, value):
    files = {"CITATION.cff": "title: Cited\n", "wheelkiln.yaml": f"zenodo:\n  {line}\n"}
    assert written(files).get(key) == value


@pytest.mark.parametrize(
    ("line", "expected", "notes"),
    [
        ('license = "apache-2.0"', "Apache-2.0", None),
        ('license = { text = "BSD-3-Clause" }', "BSD-3-Clause", None),
        ('classifiers = ["License :: OSI Approved :: MIT License"]', "MIT", None),
        ('classifiers = ["License :: OSI Approved :: BSD License"]', None, None),
        ('license = "(MIT OR Zlib) AND ISC"', "MIT", "(MIT OR Zlib) AND ISC"),
        (
            'license = "Apache-2.0 WITH LLVM-exception"',
            "Apache-2.0",
            "Apache-2.0 WITH LLVM-exception",
        ),
    ],
)
def test_licences(written, zenodo, line, expected, notes):
    fields = written({"pyproject.toml": f"{PYPROJECT}{line}\n"})
    assert fields.get("license") == expected
    assert fields.get("notes") == (notes and f"<p>License: {notes}</p>")
    assert ("licence" in zenodo("write").stderr) == bool(notes or not expected)


def test_the_data_holds_every_licence_and_tells_organisations(project, file):
    project.write(
        {
            "pyproject.toml": PYPROJECT,
            "CITATION.cff": "license: [MIT, GPL-3.0]\nauthors: [{name: Team}, {alias: handle}]",
            "wheelkiln.yaml": "zenodo: {license: GPL-3.0-only}",
        }
    )
    metadata = gather_metadata(load_project(project.root))
    assert metadata.fields["license"] == "GPL-3.0-only"
    assert metadata.licenses == ("gpl-3.0-only", "mit")
    assert (metadata.organizations, metadata.warnings) == ({"Team"}, ())


def test_every_problem_comes_at_once_from_its_source(project, zenodo, file):
    project.write(
        {
            "pyproject.toml": '[project]\nname = "xy"\nlicense = "LicenseRef-Mine"\n',
            "CITATION.cff": f"authors:\n- email: x\n- alias: a\n  orcid: {ORCID[:-1]}8\n",
            "wheelkiln.yaml": """
                zenodo:
                  keyword: [a]
                  version: 1
                  upload_type: Software
                  contributors:
                    - name: Family, Given
                      afiliation: X
                """,
        }
    )
    problems = zenodo("write", status=2).stderr.replace("\n  ", " ").splitlines()
    expected = {
        "CITATION.cff:2": "no name",
        "CITATION.cff:4": "ORCID",
        "pyproject.toml:2": "under 3",
        "pyproject.toml:3": "other-open",
        "wheelkiln.yaml:2": "Did you mean keywords?",
        "wheelkiln.yaml:3": "every release",
        "wheelkiln.yaml:4": "Did you mean software?",
        "wheelkiln.yaml:6": "no type",
        "wheelkiln.yaml:7": "Did you mean affiliation?",
    }
    for problem, (place, said) in zip(problems, expected.items(), strict=True):
        assert problem.startswith(f"{place}: ") and said in problem
    assert not file.exists()


@pytest.mark.parametrize("content", ["", "- a", "title: [", "title: é".encode("latin-1")])
def test_an_unreadable_citation_file_is_not_passed_over(project, zenodo, file, content):
    project.write({"CITATION.cff": content})
    assert zenodo("write", status=2).stderr.startswith("CITATION.cff")


def test_check_fails_on_a_missing_file_and_writes_none(zenodo, file):
    assert zenodo("write", "--check", "--json", status=1).json["found"] == "missing"
    assert not file.exists()


def test_an_outdated_file_is_rewritten_in_any_clone(project, zenodo, file, tmp_path):
    zenodo("write")
    reformatted = json.dumps(json.loads(file.read_text()), indent=4, sort_keys=True)
    file.write_text(reformatted, newline="\r\n")
    zenodo("write", "--check")
    clone = InProcessProject(shutil.copytree(project.root, tmp_path / "clone"))
    clone.write({"wheelkiln.yaml": "zenodo: {title: Renamed}"})
    shown = clone.run("zenodo", "write", "--check", status=1).stderr
    assert '-  "title": "demo"' in shown and '+  "title": "Renamed"' in shown
    assert clone.run("zenodo", "write", "--json").json["written"]
    assert json.loads((clone.root / file.name).read_text())["title"] == "Renamed"


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("Given Family", "Someone Else"),
        lambda text: text.replace("{", '{"title": "Mine",', 1),
        lambda text: text + "// mine",
        lambda text: '{"title": "Mine \\ud800"}',
        lambda text: "null",
    ],
)
def test_hand_made_content_needs_force(zenodo, file, edit):
    zenodo("write")
    generated = file.read_text()
    file.write_text(edit(generated))
    zenodo("write", "--check", status=1)
    assert "--force" in zenodo("write", status=1).stderr
    assert file.read_text() == edit(generated)
    zenodo("write", "--force")
    assert file.read_text() == generated


def test_a_byte_order_mark_makes_a_generated_file_outdated(zenodo, file):
    zenodo("write")
    file.write_text(file.read_text(), "utf-8-sig")
    assert "BOM" in zenodo("write", "--check", status=1).stderr
    zenodo("write")
    zenodo("check")


def test_a_hand_made_file_that_agrees_is_left_alone(zenodo, file):
    by_hand = json.dumps(zenodo("write", "--json").json["metadata"])
    file.write_text(by_hand)
    assert "up to date" in zenodo("write").stdout
    assert file.read_text() == by_hand
