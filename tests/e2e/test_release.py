"""A whole release, from a tagged commit to a real index and the Zenodo stand-in."""

import itertools
import json
import os
import shutil
import socket
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.commands import run
from support.project import ANSWER, CONFIG, PYPROJECT, Project
from support.servers import CUT
from support.tools import REPOSITORY, TEST_TOOLS, new_venv, require
from support.wheelkiln_itself import commit_and_tag, own_wheel
from support.zenodo_server import Zenodo

from wheelkiln import http
from wheelkiln.cli import main
from wheelkiln.release import releasing
from wheelkiln.release.notes import release_notes

pytestmark = pytest.mark.usefixtures("credentials")

RELEASE = """
defaults: {manylinux: auto, env: {LICENCE_KEY: secret-compiler-key}}
variants:
  one: {defines: {NUMBER: 1}}
  two: {defines: {NUMBER: 2}, name_suffix: -two}
release: {zenodo_record: new}
"""
CHANGELOG = """
# Changes
## [1.0.1]
Later.
## [1.0] - 2026-01-01
First <one>.
### Fixed
All.
## 0.9
Old.
"""
CITABLE = PYPROJECT + 'license = "MIT"\nauthors = [{ name = "Given Family" }]\n'


def tagged(project, config=RELEASE, **files):
    project.extension("NUMBER", config=CONFIG + config)
    project.write({"pyproject.toml": CITABLE, "CHANGELOG.md": CHANGELOG, **files})
    commit_and_tag(project.root, "v1.0")
    return project


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    project = tagged(Project(tmp_path_factory.mktemp("released") / "project"))
    project.run("release")
    return project, project.root / "dist/release-1.0"


def servers(index, zenodo):
    return ("--upload", "--repository-url", index.url, "--zenodo-url", zenodo.url)


def test_the_manifest_and_the_sums_describe_every_file(released):
    _, folder = released
    text = (folder / "manifest.json").read_text()
    manifest = json.loads(text)

    assert run("sha256sum", "-c", "SHA256SUMS", cwd=folder).stdout.count(": OK") == 4
    assert (manifest["tag"], manifest["notes"]) == ("v1.0", "First <one>.\n### Fixed\nAll.")
    wheels = {entry["variant"]: entry for entry in manifest["files"] if "variant" in entry}
    assert wheels["two"]["settings"]["defines"] == {"NUMBER": "2"}
    assert wheels["two"]["toolchain"]["c++"].startswith(("gcc", "clang"))
    assert "secret" not in text
    assert str(folder.parents[1]) not in text


def test_it_uploads_only_when_told_and_what_it_uploads_installs(released, index, zenodo, tmp_path):
    project, folder = released
    project.run("release", "--from", folder, "--repository-url", index.url)
    assert (index.requests, zenodo.requests) == ([], [])

    report = project.run("release", "--from", folder, *servers(index, zenodo), "--json").json

    assert report["zenodo"]["published"]
    python = new_venv(
        tmp_path / "venv", "--no-config", "--default-index", f"{index.url}simple/", "demo-two"
    )
    assert run(python, "-c", ANSWER).stdout == "2\n"
    notes = zenodo.handle.published()[0]["metadata"]["additional_descriptions"][0]
    assert "First &lt;one&gt;." in notes["description"]


@pytest.mark.parametrize("is_first_version", [True, False])
def test_cut_at_every_request_a_second_run_gives_exactly_one_publication(
    project, index, zenodo, is_first_version, monkeypatch
):
    monkeypatch.setattr(http._READS_AGAIN, "backoff_factor", 0)
    # Requests to the index do not depend on the kind of record, so they are cut in one case only.
    fronts = (index, zenodo) if is_first_version else (zenodo,)
    project.write({"pyproject.toml": CITABLE, "src/demo/__init__.py": ""})
    project.write(
        {"wheelkiln.yaml": f"release: {{zenodo_record: {'new' if is_first_version else 100}}}"}
    )
    commit_and_tag(project.root, "v1.0")
    project.run("release")
    folder = project.root / "dist/release-1.0"
    command = ["-C", str(project.root), "release", "--from", str(folder), *servers(index, zenodo)]
    expected = {path.name: path.read_bytes() for path in folder.glob("[!.]*")}

    def attempt(cut_at, after_acting):
        """From that request on, the line is dead."""
        numbers = itertools.count()

        def meddle(_request, act):
            number = next(numbers)
            answer = act() if number < cut_at + after_acting else CUT
            return answer if number < cut_at else CUT

        for front in fronts:
            front.meddle = meddle
        return main(command), next(numbers)

    def start_afresh():
        for path in index.folder.iterdir():
            path.unlink()
        zenodo.handle = Zenodo()
        if not is_first_version:
            zenodo.handle._add("99", {"title": "demo", "version": "0.9"})["is_published"] = True

    # Assembling takes a second, so its first result serves every attempt. Its one request, for
    # the index, is then made by the upload.
    assemble, assembled = releasing.assemble, []

    def assemble_once(*arguments, **options):
        assembled.append(assembled[0] if assembled else assemble(*arguments, **options))
        return assembled[0]

    monkeypatch.setattr(releasing, "assemble", assemble_once)
    start_afresh()
    status, count = attempt(1000, False)
    assert (status, count > 15) == (0, True)
    for cut in itertools.product(range(count), (False, True)):
        start_afresh()
        assert attempt(*cut)[0] != 0, cut
        assert attempt(1000, False)[0] == 0, cut
        (record,) = (
            r for r in zenodo.handle.records.values() if r["metadata"].get("version") != "0.9"
        )
        assert record["is_published"], cut
        assert {key: file["content"] for key, file in record["files"].items()} == expected
        assert [(index.folder / name).read_bytes() == expected[name] for name in index.files()] == [
            True,
            True,
        ]


def test_another_machine_builds_the_same_bytes(released, tmp_path):
    project, folder = released
    run("git", "clone", "--quiet", project.root, tmp_path / "clone")
    Project(tmp_path / "clone").run("release", "-o", tmp_path / "again")
    assert (tmp_path / "again/manifest.json").read_bytes() == (
        folder / "manifest.json"
    ).read_bytes()


def test_an_incomplete_or_stale_set_is_refused(released, tmp_path):
    project, folder = released
    shutil.copytree(folder, tmp_path / "part", ignore=shutil.ignore_patterns("demo_two-*"))
    assert (
        "no wheel of two for Python"
        in project.run("release", "--from", tmp_path / "part", status=1).stderr
    )

    clone = Project(
        shutil.copytree(project.root, tmp_path / "clone", ignore=shutil.ignore_patterns("build"))
    )
    clone.write({"later.txt": ""})
    commit_and_tag(clone.root, "1.0")
    assert "was built from the commit" in clone.run("release", "--from", folder, status=1).stderr


@pytest.mark.parametrize(
    ("committed", "uncommitted", "env", "status", "said"),
    [
        ({}, {"csrc/new.cpp": ""}, {}, 1, "?? csrc/new.cpp"),
        ({"pyproject.toml": CITABLE.replace("1.0", "1.1")}, {}, {}, 1, "git tag v1.1"),
        (
            {"wheelkiln.yaml": CONFIG + "variants: {a: {}, b: {}}"},
            {},
            {},
            2,
            "a and b would get one file name",
        ),
        (
            {"wheelkiln.yaml": CONFIG + "defaults: {cxx: c++}\nrelease: {zenodo_record: new}"},
            {},
            {"CXX": "g++"},
            2,
            "$CXX overrides cxx",
        ),
        ({"CHANGELOG.md": "## 1.0.1"}, {}, {}, 2, "has no heading with 1.0"),
        ({".zenodo.json": '{"title": "Demo"\n"version": "1"}'}, {}, {}, 1, ".zenodo.json:2"),
        ({}, {}, {"ZENODO_TOKEN": ""}, 2, "ZENODO_TOKEN is not set"),
    ],
)
def test_it_stops_before_building_or_uploading(
    project, index, zenodo, committed, uncommitted, env, status, said
):
    tagged(project, **committed).write(uncommitted)
    assert said in project.run("release", *servers(index, zenodo), env=env, status=status).stderr
    assert (index.requests, zenodo.requests) == ([], [])
    assert not list(project.root.rglob("*.whl"))


def test_a_wheel_is_built_from_the_sdist_and_not_from_the_tree(project):
    tagged(project, 'sdist: {exclude: ["*.h"]}', **{"csrc/n.h": "#define NUMBER 1"})
    project.write(
        {"csrc/module.cpp": '#include "n.h"\n' + (project.root / "csrc/module.cpp").read_text()}
    )
    commit_and_tag(project.root, "1.0")
    project.wheel()
    assert "n.h" in project.run("release", status=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "# Release 1.0\n\nText.\n\n# Release 0.9\n",
        "\ufeffv1.0\r\n====\r\nText.\r\n\r\n0.9\r\n===\r\n",
        "```\n# 1.0\n```\n## 1.0rc1\nNo.\n## 1.0 (today)\nText.",
    ],
)
def test_notes_come_from_the_usual_headings(tmp_path, text):
    (tmp_path / "RELEASE.md").write_text(text)
    assert release_notes(tmp_path, None, "1.0") == "Text."


def test_the_matrix_has_each_variant_for_each_python_and_abi3_once(project):
    variants = "variants: {a: {}, b: {abi3: 3.11}}\npythons: [3.12, 3.11]"
    project.extension(config=CONFIG + variants)
    pairs = [(entry["variant"], entry["python"]) for entry in project.run("matrix").json["include"]]
    assert pairs == [("a", "3.11"), ("a", "3.12"), ("b", "3.11")]


def test_the_workflows_pass_actionlint_and_gitlabs_schema(project):
    project.extension()
    for system in ("github", "gitlab"):
        project.run("init", "--ci", system)
    actionlint = require("actionlint", TEST_TOOLS)
    run(
        actionlint,
        project.root / ".github/workflows/wheels.yml",
        REPOSITORY / ".github/workflows/ci.yml",
    )

    import check_jsonschema

    schema = json.loads(
        (
            Path(check_jsonschema.__file__).parent / "builtin_schemas/vendor/gitlab-ci.json"
        ).read_text()
    )
    child = yaml.safe_load((project.root / "ci/gitlab-jobs.yml").read_text())
    (matrix,) = yaml.safe_load(project.run("matrix", "--format=gitlab").stdout).values()
    for pipeline in (
        yaml.safe_load((project.root / ".gitlab-ci.yml").read_text()),
        child | {"build": child["build"] | matrix},
    ):
        jsonschema.validate(pipeline, schema)


def test_the_ci_scripts_build_in_separate_jobs_and_release_in_one(project, index, zenodo, tmp_path):
    requires = f'requires = ["wheelkiln @ {own_wheel(tmp_path / "wheelkiln").as_uri()}"]'
    tagged(project, **{"pyproject.toml": CITABLE.replace("requires = []", requires)})
    project.run("init", "--ci")
    commit_and_tag(project.root, "1.0")
    python = new_venv(tmp_path / "venv", "pip")
    env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    run("sh", "ci/install.sh", cwd=project.root, env=env)

    for job in project.run("matrix").json["include"]:
        run("git", "clone", "--quiet", project.root, clone := tmp_path / job["variant"])
        run(
            "sh",
            "ci/build.sh",
            cwd=clone,
            env=env | {key.upper(): value for key, value in job.items()},
        )
        shutil.copytree(clone / "dist/wheels", project.root / "dist/wheels", dirs_exist_ok=True)
    run("sh", "ci/release.sh", *servers(index, zenodo)[1:], cwd=project.root, env=env)

    assert len(index.files()) == 4
    assert len(zenodo.handle.published()) == 1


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


def test_on_github_an_error_is_an_annotation_at_its_line(project):
    project.write({"wheelkiln.yaml": 'defaults:\n  "mo,de%": opt'})
    lines = project.run("explain", env={"GITHUB_ACTIONS": "true"}, status=2).stderr.splitlines()
    assert lines[-1].startswith("::error file=wheelkiln.yaml,line=2::wheelkiln.yaml:2: mo,de%25 is")
    assert "%0A" in lines[-1]


def test_a_tag_on_an_earlier_commit_gets_advice_that_works(project):
    tagged(project).write({"NOTICE": "Later."})
    commit_and_tag(project.root, "other")
    said = project.run("release", status=1).stderr
    assert "v1.0 is on another commit" in said
    assert "git tag --force v1.0" in said


def test_an_index_that_is_down_is_noticed_before_building(project):
    tagged(project, config="")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}/"
        said = project.run("release", "--upload", "--repository-url", url, status=1).stderr
    assert "Connection refused" in said
    assert not list(project.root.rglob("*.whl"))


def test_a_generated_zenodo_file_that_is_out_of_date_is_a_warning(project):
    project.write({"pyproject.toml": CITABLE, "wheelkiln.yaml": ""})
    project.write({"src/demo/__init__.py": ""})
    project.run("zenodo", "write")
    assert "out of date" not in release_as(project, "v1.0")
    project.write({"pyproject.toml": CITABLE.replace("MIT", "Apache-2.0")})
    assert ".zenodo.json is out of date" in release_as(project, "demo-1.0")


def release_as(project, tag):
    commit_and_tag(project.root, tag)
    return project.run("release").stderr
