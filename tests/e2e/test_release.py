"""A whole release, from a tagged commit to a real index and the Zenodo stand-in."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support.commands import run
from support.project import ANSWER, Project
from support.releases import CITABLE, servers, tagged
from support.tools import TEST_TOOLS, new_venv, require
from support.wheelkiln_itself import commit_and_tag

pytestmark = pytest.mark.usefixtures("credentials")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    project = tagged(Project(tmp_path_factory.mktemp("released") / "project"))
    project.run("release")
    return project, project.root / "dist/release-1.0"


def test_the_manifest_and_the_sums_describe_every_file(released):
    _, directory = released
    text = (directory / "manifest.json").read_text()
    manifest = json.loads(text)

    assert run("sha256sum", "-c", "SHA256SUMS", cwd=directory).stdout.count(": OK") == 4
    assert (manifest["tag"], manifest["notes"]) == ("v1.0", "First <one>.\n### Fixed\nAll.")
    wheels = {entry["variant"]: entry for entry in manifest["files"] if "variant" in entry}
    assert wheels["two"]["settings"]["defines"] == {"NUMBER": "2"}
    assert wheels["two"]["toolchain"]["c++"].startswith(("gcc", "clang"))
    assert "secret" not in text
    assert str(directory.parents[1]) not in text


def test_it_uploads_only_when_told_and_what_it_uploads_installs(released, index, zenodo, tmp_path):
    project, directory = released
    project.run("release", "--from", directory, "--repository-url", index.url)
    assert (index.requests, zenodo.requests) == ([], [])

    report = project.run("release", "--from", directory, *servers(index, zenodo), "--json").json

    assert report["zenodo"]["published"]
    python = new_venv(
        tmp_path / "venv", "--no-config", "--default-index", f"{index.url}simple/", "demo-two"
    )
    assert run(python, "-c", ANSWER).stdout == "2\n"
    notes = zenodo.handle.published()[0]["metadata"]["additional_descriptions"][0]
    assert "First &lt;one&gt;." in notes["description"]


def test_another_machine_builds_the_same_bytes(released, tmp_path):
    project, directory = released
    run("git", "clone", "--quiet", project.root, tmp_path / "clone")
    Project(tmp_path / "clone").run("release", "-o", tmp_path / "again")
    assert (tmp_path / "again/manifest.json").read_bytes() == (
        directory / "manifest.json"
    ).read_bytes()


def test_an_incomplete_or_stale_set_is_refused(released, tmp_path):
    project, directory = released
    shutil.copytree(directory, tmp_path / "part", ignore=shutil.ignore_patterns("demo_two-*"))
    assert (
        "no wheel of two for Python"
        in project.run("release", "--from", tmp_path / "part", status=1).stderr
    )

    clone = Project(
        shutil.copytree(project.root, tmp_path / "clone", ignore=shutil.ignore_patterns("build"))
    )
    clone.write({"later.txt": ""})
    commit_and_tag(clone.root, "1.0")
    assert "was built from the commit" in clone.run("release", "--from", directory, status=1).stderr


def test_a_wheel_is_built_from_the_sdist_and_not_from_the_tree(project):
    tagged(project, 'sdist: {exclude: ["*.h"]}', **{"csrc/n.h": "#define NUMBER 1"})
    # Through a macro, since the sdist itself refuses a plain #include of a header that it lacks.
    include = '#define HEADER "n.h"\n#include HEADER\n'
    project.write({"csrc/module.cpp": include + (project.root / "csrc/module.cpp").read_text()})
    commit_and_tag(project.root, "1.0")
    project.wheel()
    assert "n.h" in project.run("release", status=1).stderr


def test_each_configured_python_gets_its_wheel(project):
    other = "3.12" if sys.version_info[:2] == (3, 11) else "3.11"
    # Not any on PATH: a version manager puts stubs there, also for versions that are not active.
    require(Path(sys.executable).with_name(f"python{other}").exists(), TEST_TOOLS)
    running = f"3.{sys.version_info.minor}"
    tagged(
        project,
        f"defaults: {{manylinux: auto, defines: {{NUMBER: 1}}}}\npythons: [{running}, {other}]",
    )

    files = project.run("release", "--json").json["files"]

    abis = {Path(name).name.split("-")[3] for name in files if name.endswith(".whl")}
    assert abis == {f"cp{version.replace('.', '')}" for version in (running, other)}


def test_a_generated_zenodo_file_that_is_out_of_date_stops_a_release(project):
    project.write({"pyproject.toml": CITABLE, "wheelkiln.yaml": ""})
    project.write({"src/demo/__init__.py": ""})
    project.run("zenodo", "write")
    project.write({"pyproject.toml": CITABLE.replace("MIT", "Apache-2.0")})
    commit_and_tag(project.root, "v1.0")
    said = project.run("release", status=1).stderr
    assert ".zenodo.json: is out of date" in said
    assert "Apache-2.0" in said

    project.run("zenodo", "write")
    commit_and_tag(project.root, "demo-1.0")
    project.run("release")
