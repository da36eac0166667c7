"""What must not get a DOI, or be opened to everyone."""

import json

import pytest
from support.releases import CITABLE, pure
from support.wheelkiln_itself import commit_and_tag
from support.wheels import HEAD, make_sdist, make_wheel

from wheelkiln.errors import ConfigError
from wheelkiln.release import releasing
from wheelkiln.zenodo.privacy import require_public_files

pytestmark = [pytest.mark.in_process, pytest.mark.usefixtures("credentials")]

NEW = "release: {zenodo_record: new}\n"
CITATION = "cff-version: 1.2.0\ntitle: Demo\nauthors:\n  - {family-names: Family}\n"


@pytest.fixture(autouse=True)
def unverified(monkeypatch):
    monkeypatch.setattr(releasing, "verify", lambda _wheel, _allowances: [])


@pytest.fixture
def deposit(project, zenodo):
    def run(*options, status=0):
        sdist = project.run("sdist").stdout.splitlines()[0]
        command = ("zenodo", "deposit", sdist, "--url", zenodo.url, "--json", *options)
        return project.run(*command, status=status)

    return run


def edit_generated_file(project, **fields):
    project.run("zenodo", "write")
    path = project.root / ".zenodo.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


@pytest.mark.parametrize(
    ("block", "in_file", "key"),
    [
        ({"access_right": "restricted"}, {"access_right": "open"}, "access_right"),
        ({"access_right": "open"}, {"access_right": "closed"}, "access_right"),
        (
            {"access_right": "embargoed", "embargo_date": "2099-01-01"},
            {"access_right": "embargoed", "embargo_date": "2098-01-01"},
            "embargo_date",
        ),
        ({"license": "other-closed"}, {"license": "MIT"}, "license"),
        ({"creators": [{"name": "One"}]}, {"creators": [{"name": "Other"}]}, "creators"),
    ],
)
def test_two_values_for_one_key_are_refused(project, deposit, zenodo, block, in_file, key):
    pure(project, json.dumps({"zenodo": block}), **{".zenodo.json": json.dumps(in_file)})
    for said in (deposit(status=2).stderr, project.run("release", status=2).stderr):
        assert f".zenodo.json:1: {key}" in said
        assert "wheelkiln.yaml:1" in said
    assert zenodo.requests == []


@pytest.mark.parametrize("config", ["zenodo: {access_right: open}", ""])
def test_a_generated_file_with_other_access_must_be_written_again(project, deposit, config):
    project.write({"pyproject.toml": CITABLE, "wheelkiln.yaml": "zenodo: {access_right: closed}"})
    project.run("zenodo", "write")
    pure(project, config)
    assert "wheelkiln zenodo write" in deposit(status=2).stderr


def test_an_edit_to_a_generated_file_changes_only_that_key(project, deposit, zenodo):
    pyproject = CITABLE.replace('"MIT"', '"MIT OR Zlib"')
    pure(project, "zenodo: {notes: Stated., license: MIT}", **{"pyproject.toml": pyproject})
    record = zenodo.handle.records[deposit().json["record"]]
    record["access"]["files"] = "restricted"
    edit_generated_file(project, description="Reworded.")
    commit_and_tag(project.root, "edited")

    deposit()

    assert record["metadata"]["description"] == "Reworded."
    assert record["access"]["files"] == "restricted"
    assert record["metadata"]["rights"] == [{"id": "mit"}, {"id": "zlib"}]


@pytest.mark.parametrize(
    "files",
    [
        {"wheelkiln.yaml": "zenodo: {embargo_date: 2099-01-01}"},
        {".zenodo.json": '{"embargo_date": "2099-01-01"}'},
        {".zenodo.json": '{"acess_right": "restricted"}'},
        {".zenodo.json": '{"access": {"files": "restricted"}}'},
    ],
)
def test_a_restriction_that_would_not_hold_is_refused(project, deposit, zenodo, files):
    pure(project, **files)
    assert "access_right" in deposit(status=2).stderr
    assert zenodo.requests == []


def test_a_private_project_is_refused_before_it_is_built(project, deposit, index, zenodo):
    pyproject = CITABLE + 'classifiers = ["Private :: Do Not Upload"]\n'
    pure(project, NEW, **{"pyproject.toml": pyproject})
    release = ("release", "--upload", "--repository-url", index.url, "--zenodo-url", zenodo.url)
    for said in (deposit(status=2).stderr, project.run(*release, status=2).stderr):
        assert "pyproject.toml:11: the classifier 'Private :: Do Not Upload'" in said
    assert (zenodo.requests, list(project.root.rglob("*.whl"))) == ([], [])


def test_a_classifier_that_only_the_built_file_has_counts_too(tmp_path):
    metadata = HEAD + "Classifier: Private :: Internal\n"
    wheel = make_wheel(tmp_path, metadata=metadata)
    for file in (wheel, make_sdist(tmp_path, {"PKG-INFO": metadata})):
        with pytest.raises(ConfigError, match="Private :: Internal"):
            require_public_files([file])


@pytest.mark.parametrize("is_named_in_environment", [False, True])
def test_a_rehearsal_leaves_a_draft_that_the_release_publishes(
    project, pypi, zenodo, is_named_in_environment
):
    from twine.utils import TEST_REPOSITORY

    pure(project, NEW + "zenodo: {title: Demo}")
    release = ("release", "--upload", "--json", "--zenodo-url", zenodo.url)
    if is_named_in_environment:
        rehearsal = project.run(*release, env={"TWINE_REPOSITORY_URL": TEST_REPOSITORY})
    else:
        rehearsal = project.run(*release, "--repository", "testpypi")
    assert rehearsal.json["rehearsal"]
    assert (len(zenodo.handle.records), zenodo.handle.published()) == (1, [])

    assert not project.run(*release).json["rehearsal"]
    assert (len(zenodo.handle.records), len(zenodo.handle.published())) == (1, 1)


def test_another_projects_record_needs_its_name(project, deposit, zenodo):
    pure(project)
    record = deposit("--publish").json["record"]
    renamed = CITABLE.replace('"demo"', '"other"').replace("1.0", "2.0")
    config = f"packages: [src/demo]\nzenodo: {{title: demo}}\nrelease: {{zenodo_record: {record}}}"
    project.write({"pyproject.toml": renamed, "wheelkiln.yaml": config})
    commit_and_tag(project.root, "v2.0")

    assert "--formerly demo" in deposit("--publish", status=2).stderr
    deposit("--publish", "--formerly", "wrong", status=2)
    assert list(zenodo.handle.records) == [record]

    second = deposit("--publish", "--formerly", "demo").json
    assert second["record"] != record
    assert deposit("--publish").json == second


@pytest.mark.parametrize(
    ("citation", "said"),
    [
        (CITATION + "version: 0.3.0\n", "CITATION.cff:5: the version is '0.3.0'"),
        (
            CITATION + "  - {name: Other, orcid: 'https://orcid.org/0000-0000-0000-0002'}\n",
            "CITATION.cff:5: '0000-0000-0000-0002' is not a valid ORCID",
        ),
    ],
)
def test_a_citation_file_that_zenodo_would_read_must_be_right(project, citation, said):
    pure(project, **{"CITATION.cff": citation})
    assert said in project.run("release", status=1).stderr
    assert not list(project.root.rglob("*.whl"))


@pytest.mark.parametrize(
    "files",
    [
        {"CITATION.cff": CITATION + "version: v1.0.0\n"},
        {"CITATION.cff": CITATION + "version: 0.3.0\n", ".zenodo.json": '{"title": "Demo"}'},
    ],
)
def test_a_citation_file_that_is_current_or_hidden_passes(project, files):
    pure(project, **files)
    assert "CITATION.cff" not in project.run("release").output
