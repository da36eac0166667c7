"""A release sends what its manifest lists, from and to any directory."""

import base64
import json
import shutil
from hashlib import sha256

import pytest
from support.inprocess import InProcessProject
from support.project import Project
from support.releases import pure, servers
from support.wheels import make_sdist, make_wheel

pytestmark = [pytest.mark.in_process, pytest.mark.usefixtures("credentials", "unverified")]
DIRECTORY, OLD = "dist/release-1.0", "demo-1.0-py2-none-any.whl"
WHEEL, SDIST = "demo-1.0-py3-none-any.whl", "demo-1.0.tar.gz"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = pure(Project(tmp_path_factory.mktemp("pure")), "release: {zenodo_record: new}")
    project.run("release")
    return project.root


@pytest.fixture
def released(original, tmp_path):
    return InProcessProject(shutil.copytree(original, tmp_path / "released"))


@pytest.mark.parametrize(
    "command",
    [
        ("publish", DIRECTORY),
        ("publish", "dist"),
        ("release", "--upload", "--no-zenodo", "--from", DIRECTORY),
    ],
)
def test_an_old_wheel_is_not_published(released, index, command):
    make_wheel(released.root / DIRECTORY, name=OLD)
    make_sdist(released.root / DIRECTORY / "old", name="demo-0.9")
    said = released.run(*command, "--repository-url", index.url).stderr
    assert index.files() == [WHEEL, SDIST]
    assert f"{OLD} is left out" in said


def test_an_old_wheel_is_not_deposited(released, zenodo):
    make_wheel(released.root / DIRECTORY, name=OLD)
    released.run("zenodo", "deposit", "--url", zenodo.url)
    (record,) = zenodo.handle.records.values()
    assert set(record["files"]) == {WHEEL, SDIST, "SHA256SUMS", "manifest.json"}


@pytest.mark.parametrize(
    ("name", "content", "status", "said"),
    [
        (WHEEL, None, 1, "is missing"),
        (WHEEL, "other", 1, "is not the file that was released"),
        ("manifest.json", "{", 2, "is damaged"),
        ("manifest.json", '{"format": 2}', 2, "Upgrade"),
    ],
)
def test_a_directory_that_disagrees_with_its_manifest_is_refused(
    released, index, name, content, status, said
):
    (released.root / DIRECTORY / name).unlink()
    released.write({f"{DIRECTORY}/{name}": content} if content else {})
    assert (
        said
        in released.run("publish", DIRECTORY, "--repository-url", index.url, status=status).stderr
    )
    assert index.requests == []


@pytest.mark.parametrize("directory", ["../out", "out"])
def test_the_output_directory_does_not_change_the_release(released, directory):
    shutil.copytree(released.root / DIRECTORY, released.root / directory)  # as after a first run
    (released.root / directory / WHEEL).unlink()
    released.run("release", "-o", directory)
    sums = [(released.root / each / "SHA256SUMS").read_text() for each in (directory, DIRECTORY)]
    assert sums[0] == sums[1]


def test_wheels_go_through_a_directory_in_the_tree_which_hides_no_other_change(released):
    released.run("release", "--build-only", "-o", "wheelhouse")
    before = (released.root / DIRECTORY / "SHA256SUMS").read_text()
    released.run("release", "--from", "wheelhouse")
    assert (released.root / DIRECTORY / "SHA256SUMS").read_text() == before

    released.write({"wheelhouse/new.py": ""})
    assert (
        "?? wheelhouse/new.py" in released.run("release", "--from", "wheelhouse", status=1).stderr
    )


def test_attestations_are_uploaded_unless_they_are_of_other_bytes(released, index, tmp_path):
    source = shutil.move(released.root / DIRECTORY, tmp_path / "signed")

    def sign(name, content):
        subject = {"subject": [{"name": name, "digest": {"sha256": sha256(content).hexdigest()}}]}
        statement = base64.b64encode(json.dumps(subject).encode()).decode()
        attestation = json.dumps({"version": 1, "envelope": {"statement": statement}})
        (source / f"{name}.publish.attestation").write_text(attestation)
        return attestation.encode()

    command = (
        "release",
        "--from",
        source,
        "--upload",
        "--no-zenodo",
        "--repository-url",
        index.url,
    )
    sign(WHEEL, b"an earlier build")
    assert "about other bytes" in released.run(*command, status=1).stderr
    signed = [sign(name, (source / name).read_bytes()) for name in (WHEEL, SDIST)]
    released.run(*command)
    bodies = [body for method, *_, body in index.requests if method == "POST"]
    assert [text in body for text, body in zip(signed, bodies, strict=True)] == [True, True]


def test_no_zenodo_needs_no_token_and_asks_nothing_of_it(released, index, zenodo):
    command = ("release", "--from", DIRECTORY, *servers(index, zenodo), "--no-zenodo", "--json")
    report = released.run(*command, env={"ZENODO_TOKEN": ""}).json
    assert (report["zenodo"], zenodo.requests, index.files()) == (None, [], [WHEEL, SDIST])
    assert report["destinations"] == {WHEEL: ["repository"], SDIST: ["repository"]}
    assert "--draft is about Zenodo" in released.run(*command, "--draft", status=2).stderr


def test_the_static_index_flag_does_nothing_where_none_is_configured(released, index):
    options = ("--upload", "--no-zenodo", "--repository-url", index.url, "--static-index", "site")
    assert (
        released.run("release", "--from", DIRECTORY, *options, "--json").json["static_index"]
        is None
    )
    assert not (released.root / "site").exists()
