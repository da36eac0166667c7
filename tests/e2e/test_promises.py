"""Programs and stored files of each release keep working. scripts/record_release.py adds one."""

import json
import shutil
import sys
import tarfile

import pytest
from support.project import Project
from support.promises import RELEASED, interface, tagged_project
from support.tools import require_nvcc

RELEASES = sorted(path.parent for path in RELEASED.glob("*/interface.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda directory: directory.name)


def read(path):
    return json.loads(path.read_bytes())


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    """Making it holds each command to its exit code."""
    require_nvcc()
    return interface(sys.executable, tmp_path_factory.mktemp("today") / "project")


@pytest.fixture
def tagged(tmp_path):
    return Project(tagged_project(tmp_path / "project"))


def test_the_first_release_is_recorded():
    assert RELEASED / "63c4dce" in RELEASES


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


@each_release
def test_a_stored_build_record_reaches_a_new_manifest_whole(release, tagged, tmp_path):
    built = shutil.copytree(release / "built", tmp_path / "built")
    record = read(next(built.rglob(".*.whl.json")))

    tagged.run("release", "--from", built)

    files = read(tagged.root / "dist/release-1.0/manifest.json")["files"]
    (entry,) = (each for each in files if each["name"].endswith(".whl"))
    for key in ("sha256", "settings", "toolchain"):
        assert entry[key] == record[key]


@each_release
def test_a_stored_manifest_says_what_is_published(release, project, index, tmp_path):
    directory = shutil.copytree(release / "release-1.0", tmp_path / "release-1.0")
    listed = sorted(entry["name"] for entry in read(directory / "manifest.json")["files"])
    shutil.copy(directory / listed[-1], directory / "demo_tuned-0.9.tar.gz")

    project.run("publish", directory, "--repository-url", index.url)

    assert index.files() == listed


@each_release
def test_a_stored_sdist_builds_its_selection(release, tmp_path):
    with tarfile.open(next(release.glob("release-1.0/*.tar.gz"))) as sdist:
        sdist.extractall(tmp_path, filter="data")
    unpacked = Project(tmp_path / "demo_tuned-1.0")

    wheel = unpacked.wheel()

    assert wheel.name.startswith("demo_tuned-1.0-cp311-abi3-")
    assert unpacked.python(wheel, "import demo; print(demo.answer())") == "42"
