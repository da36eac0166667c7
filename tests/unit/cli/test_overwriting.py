"""No command replaces a file that wheelkiln did not write, and each replaces its own."""

import json
import shutil
from pathlib import Path

import pytest
from support.gpu_code import wheel_of
from support.repositories import PURE
from support.wheels import make_sdist, make_wheel

from wheelkiln.errors import ConfigError
from wheelkiln.files import sha256_of
from wheelkiln.migrate.pipelines import read_ci_files
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.release import manifest
from wheelkiln.release.collecting import collect_sdist
from wheelkiln.wheel.authorship import may_replace

RELEASED = Path(__file__).parents[2] / "e2e/released/d3194d8"
FACTS = manifest.ReleaseFacts("demo", "1.0", "v1.0", "c0ffee", "New.")
WHEEL = "demo-1.0-py3-none-any.whl"


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def refused(project, directory, *command):
    before = contents(directory)
    said = project.run(*command, status=2).stderr
    assert contents(directory) == before
    return said


@pytest.mark.parametrize(("command", "make"), [("wheel", make_wheel), ("sdist", make_sdist)])
def test_a_build_replaces_only_an_earlier_build(project, tmp_path, command, make):
    project.write(PURE)
    foreign = make(out := tmp_path / "out")
    assert str(foreign) in refused(project, out, command, "-o", out)
    foreign.write_text("no archive")
    refused(project, out, command, "-o", out)

    foreign.unlink()
    project.run(command, "-o", out)
    first = foreign.read_bytes()
    project.write({"demo/__init__.py": "CHANGED = True"})
    project.run(command, "-o", out)
    assert foreign.read_bytes() != first


def test_a_kept_backends_wheel_is_known_by_its_record(tmp_path):
    wheel = make_wheel(tmp_path)
    (tmp_path / f".{WHEEL}.json").write_text(json.dumps({"sha256": sha256_of(wheel)}))
    assert may_replace(wheel)
    assert not may_replace(make_wheel(tmp_path, {"demo/other.py": b""}))


def test_size_replaces_only_a_report(project, tmp_path):
    wheels = [make_wheel(tmp_path / name) for name in ("a", "b")]
    assert "--html size.html" in refused(project, tmp_path / "a", "size", "--html", *wheels)
    project.write({"index.html": "<!doctype html>Mine", "empty.html": ""})
    refused(project, project.root, "size", wheels[0], "--html", "index.html")
    for wheel in (wheels[0], make_wheel(tmp_path, name="other-1.0-py3-none-any.whl")):
        project.run("size", wheel, "--html", "empty.html")
        assert wheel.name in (project.root / "empty.html").read_text()


@pytest.mark.parametrize("options", [[], ["--limit=1M"]])
def test_shrink_replaces_only_a_shrunk_wheel(project, tmp_path, options):
    out = tmp_path / "out"
    wheel = wheel_of(tmp_path, ["sm_70 sm_80"])
    command = ("shrink", wheel, "-o", out, *options)
    other = wheel_of(out, ["sm_70 sm_80 sm_90"])
    refused(project, out, *command)
    other.write_text("no wheel")
    refused(project, out, *command)

    other.unlink()
    project.run("shrink", wheel, "-o", out, "--drop=7.0")
    (out / f".{wheel.name}.shrunk").unlink()  # Earlier releases wrote none.
    project.run(*command)
    first = other.read_bytes()
    wheel_of(tmp_path, ["sm_90"])
    project.run(*command)
    assert other.read_bytes() != first


@pytest.mark.parametrize("name", ["manifest.json", "SHA256SUMS", "NOTES.md"])
@pytest.mark.parametrize("after_a_release", [True, False])
def test_a_release_keeps_other_files_of_its_names(tmp_path, name, after_a_release):
    files = [Artifact(make_sdist(tmp_path))]
    if after_a_release:
        manifest.write(tmp_path, files, FACTS, None)
    (tmp_path / name).write_text('{"name": "my web app"}')
    before = contents(tmp_path)
    with pytest.raises(ConfigError, match=name):
        manifest.write(tmp_path, files, FACTS, None)
    assert contents(tmp_path) == before


def test_a_release_replaces_all_that_an_earlier_one_wrote(tmp_path):
    directory = shutil.copytree(RELEASED / "release-1.0", tmp_path / "release")
    archives = [*directory.glob("*.whl"), *directory.glob("*.tar.gz")]
    assert [may_replace(path) for path in archives] == [True, True]

    for notes in ("One.", "Two.", ""):
        source = Artifact(make_sdist(tmp_path / "built", {"PKG-INFO": notes}))
        files = [collect_sdist(source, directory, [])]
        manifest.write(directory, files, FACTS._replace(notes=notes), None)
        written = "".join(path.read_text() for path in directory.glob("NOTES.md"))
        assert written.strip() == notes
    make_sdist(directory, {"mine": ""})
    with pytest.raises(ConfigError, match="would be overwritten"):
        collect_sdist(source, directory, [])


@pytest.mark.parametrize(
    "name",
    [
        "index.html",
        "demo/index.json",
        "cu130/demo/index.html",
        "demo/demo-2.0+cu130-py3-none-any.whl",
        "demo/demo-2.0+cu130-py3-none-any.whl.metadata",
    ],
)
def test_an_index_keeps_other_files_of_its_names(project, tmp_path, name):
    project.run("index", make_wheel(tmp_path), "-o", "site")
    project.write({f"site/{name}": "Mine"})
    wheel = make_wheel(tmp_path, name="demo-2.0+cu130-py3-none-any.whl")
    said = refused(project, project.root, "index", wheel, "-o", "site")
    assert Path(name).name in said


@pytest.mark.parametrize(
    ("system", "name"),
    [
        ("github", "release.sh"),
        ("github", "install.sh"),
        ("github", "publishing.py"),
        ("github", "yaml.py"),
        ("gitlab", "gitlab-jobs.yml"),
        ("gitlab", "json/__init__.py"),
    ],
)
def test_no_pipeline_runs_an_unrelated_script(project, system, name):
    project.write({**PURE, f"ci/{name}": "echo my own deployment"})
    assert f"ci/{name}: " in refused(project, project.root, "init", "--ci", system)


@pytest.mark.parametrize("system", ["github", "gitlab"])
def test_edited_scripts_of_a_pipeline_are_kept(project, system):
    files = read_ci_files(system)
    edited = {name: f"{text}# Ours.\n" for name, text in files.items() if name.startswith("ci/")}
    project.write({**PURE, **edited, "ci/lint.py": ""})
    said = project.run("init", "--ci", system).stdout.splitlines()
    assert {f"{name}: {'kept' if name in edited else 'written'}" for name in files} <= set(said)
