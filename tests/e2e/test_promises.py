"""Programs and stored files of each release keep working. scripts/record_release.py adds one."""

import json
import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from support.project import Project
from support.promises import (
    FIRST_PROJECT,
    MATRIX_PROJECT,
    RELEASED,
    UPGRADE_STEPS,
    interface,
    tagged_project,
)
from support.tools import require, require_nvcc
from support.wheels import make_wheel

pytestmark = pytest.mark.in_process


def each(name, pattern):
    """Run a test for each directory of the records that holds a file that matches."""
    directories = sorted(path.parent for path in RELEASED.glob(pattern))
    ids = [directory.relative_to(RELEASED).as_posix() for directory in directories]
    return pytest.mark.parametrize(name, directories, ids=ids)


each_release = each("release", "*/interface.json")
each_matrix_release = each("stored", f"*/{MATRIX_PROJECT}/release-1.0")
each_project_release = each("stored", "**/release-1.0")


def read(path):
    return json.loads(path.read_bytes())


def by_name(manifest):
    return {entry["name"]: entry for entry in read(manifest)["files"]}


def project_of(stored, directory):
    """Return the project from which a release made the files in `stored`."""
    name = MATRIX_PROJECT if stored.name == MATRIX_PROJECT else FIRST_PROJECT
    return tagged_project(directory, name)


def unpack_sdist(path, directory):
    with tarfile.open(path) as sdist:
        sdist.extractall(directory, filter="data")
    return Project(directory / path.name.removesuffix(".tar.gz"))


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    """Making it holds each command to its exit code."""
    require_nvcc()
    require("cmake", "apt-get install cmake")
    return interface(sys.executable, tmp_path_factory.mktemp("today"))


@pytest.mark.parametrize(
    "path",
    [
        "63c4dce/interface.json",
        "63c4dce/release-1.0",
        "d3194d8/interface.json",
        "d3194d8/release-1.0",
        "d3194d8/matrix-project/release-1.0",
        "d3194d8/index",
        "d3194d8/zenodo.json",
    ],
)
def test_what_the_other_tests_search_for_is_recorded(path):
    assert (RELEASED / path).exists()


@each_release
@pytest.mark.parametrize("part", ["flags", "json"])
def test_every_command_flag_and_json_key_is_still_there(release, today, part):
    promised = read(release / "interface.json")[part]
    lost = {name: set(items) - set(today[part].get(name, ())) for name, items in promised.items()}
    assert {name: items for name, items in lost.items() if items} == {}


@each_release
def test_sessions_functions_and_the_meaning_of_a_project_are_the_same(release, today):
    promised = read(release / "interface.json")
    assert set(promised["sessions"]) <= set(today["sessions"])
    assert promised["settings"].items() <= today["settings"].items()
    for name, parameters in promised["functions"].items():
        assert today["functions"][name][: len(parameters)] == parameters


@each_matrix_release
def test_a_matrix_frameworks_and_vendored_libraries_mean_the_same(stored, today):
    promised = read(stored.parent / "interface.json")[MATRIX_PROJECT]
    found = today[MATRIX_PROJECT]
    assert set(promised["sessions"]) <= set(found["sessions"])
    assert promised["variant"].items() <= found["variant"].items()
    assert promised["config"].items() <= found["config"].items()
    assert found["base_url"] == promised["base_url"]
    assert found["vendored_answer"] == promised["vendored_answer"]


@each_project_release
def test_stored_build_records_give_all_that_the_stored_manifest_holds(stored, tmp_path):
    built = shutil.copytree(stored / "built", tmp_path / "built")
    project = project_of(stored, tmp_path)

    project.run("release", "--from", built, *UPGRADE_STEPS)

    old = by_name(stored / "release-1.0/manifest.json")
    new = by_name(project.root / "dist/release-1.0/manifest.json")
    assert new.keys() == old.keys()
    for name, entry in old.items():
        if name.endswith(".whl"):
            assert entry.items() <= new[name].items()
        else:  # The sdist is built anew, so its bytes may differ.
            assert new[name].get("destinations") == entry.get("destinations")


@each_project_release
def test_a_stored_manifest_says_what_is_published(stored, project, index, tmp_path):
    directory = shutil.copytree(stored / "release-1.0", tmp_path / "release-1.0")
    for_the_repository = [
        name
        for name, entry in by_name(directory / "manifest.json").items()
        if "repository" in entry.get("destinations", ["repository"])
    ]
    make_wheel(directory, name="demo-0.9-py3-none-any.whl")

    project.run("publish", directory, "--repository-url", index.url)

    assert index.files() == sorted(for_the_repository)


@each_release
def test_a_stored_sdist_builds_its_selection(release, tmp_path):
    unpacked = unpack_sdist(release / "release-1.0/demo_tuned-1.0.tar.gz", tmp_path)

    wheel = unpacked.wheel()

    assert wheel.name.startswith("demo_tuned-1.0-cp311-abi3-")
    assert unpacked.python(wheel, "import demo; print(demo.answer())") == "42"


@each_matrix_release
def test_a_stored_sdist_builds_its_matrix_variant_without_its_own_files(stored, tmp_path):
    unpacked = unpack_sdist(stored / "release-1.0/demo-1.0+cxx20.tar.gz", tmp_path)
    assert (unpacked.root / "src/demo/sdist_only.txt").is_file()

    wheel = unpacked.wheel()

    assert wheel.name.startswith("demo-1.0+cxx20-cp311-abi3-")
    assert unpacked.python(wheel, "import demo; print(demo.answer())") == "7"
    assert not (unpacked.unpack(wheel) / "demo/sdist_only.txt").exists()


@each("release", "*/zenodo.json")
def test_a_stored_zenodo_file_is_still_known_as_generated(release, tmp_path):
    project = tagged_project(tmp_path)
    shutil.copy(release / "zenodo.json", project.root / ".zenodo.json")
    pyproject = project.root / "pyproject.toml"
    pyproject.write_text(pyproject.read_text().replace("A project", "The project"))

    assert project.run("zenodo", "write", "--json").json["found"] == "outdated"


@each("release", "*/index")
def test_a_stored_static_index_takes_a_file_and_keeps_all_others(release, project, tmp_path):
    stored = release / "index"
    site = shutil.copytree(stored, tmp_path / "site")
    added = make_wheel(tmp_path, name="demo-2.0-py3-none-any.whl")

    project.run("index", added, "-o", site)

    old, new = read(stored / "catalog.json"), read(site / "catalog.json")
    assert new["url"] == old["url"]
    entries = {entry["file"]: entry for entry in new["files"]}
    for entry in old["files"]:
        assert entry.items() <= entries.pop(entry["file"]).items()
    assert list(entries) == [added.name]

    for path in filter(Path.is_file, stored.rglob("*")):
        kept = site / path.relative_to(stored)
        if path.name == "index.json":
            assert_page_lists_as_much(read(kept), read(path))
        elif path.name == "index.html":
            assert links(path) <= links(kept)
        elif path.name != "catalog.json":
            assert kept.read_bytes() == path.read_bytes()


def assert_page_lists_as_much(new, old):
    """Compare two pages of PEP 691, each of which lists either projects or a project's files."""
    key = "files" if "files" in old else "projects"
    for item in old[key]:
        assert any(item.items() <= candidate.items() for candidate in new[key]), item


def links(page):
    return set(re.findall(r'href="([^"]+)"', page.read_text(encoding="utf-8")))
