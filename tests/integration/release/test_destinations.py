"""A release that goes to a repository and to a static index."""

import shutil
from pathlib import Path

import pytest
from support.commands import run
from support.releases import pure
from support.wheels import make_wheel

from wheelkiln.config import Selection
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.cell import load_cell
from wheelkiln.release.gate import Gate
from wheelkiln.release.routes import Router

pytestmark = [pytest.mark.in_process, pytest.mark.usefixtures("pypi", "unverified")]
WHEEL, SDIST = "demo-1.0-py3-none-any.whl", "demo-1.0.tar.gz"
GPU_WHEEL, GPU_SDIST = (name.replace("1.0", "1.0+cu130") for name in (WHEEL, SDIST))
REPOSITORY, STATIC = ["repository"], ["static_index"]
TWO = """
variants: {cpu: {}, gpu: {local_version: cu130, cuda.enable: off}}
release:
  static_index:
    base_url: https://example.org/download/{tag}/{version}
    metadata: true
"""


def test_each_file_goes_where_the_dry_run_says(project, pypi):
    pure(project, TWO)
    run("git", "tag", "demo/v1.0", cwd=project.root)
    run("git", "tag", "--delete", "v1.0", cwd=project.root)
    dry = project.run("release", "--static-index", "site", "--json")
    places = {WHEEL: REPOSITORY, SDIST: REPOSITORY, GPU_WHEEL: STATIC, GPU_SDIST: STATIC}
    assert dry.json["destinations"] == places
    assert f"{GPU_WHEEL} -> static index" in dry.stderr
    assert (pypi.requests, (project.root / "site").exists()) == ([], False)
    project.run("check", "dist/release-1.0")

    upload = ("release", "--from=dist/release-1.0", "--upload", "--static-index=site", "--json")
    static = project.run(*upload).json["static_index"]

    assert static == dry.json["static_index"]
    assert pypi.handle.files() == [WHEEL, SDIST]
    assert static["base_url"] == "https://example.org/download/demo%2Fv1.0/1.0"
    served = [Path(path).name for path in static["files"] if Path(path).is_file()]
    assert served == [GPU_WHEEL, GPU_SDIST, f"{GPU_WHEEL}.metadata"]
    page = (project.root / "site/demo/index.html").read_text()
    assert (f"{static['base_url']}/demo-1.0%2Bcu130-py3" in page, WHEEL in page) == (True, False)
    # The index now lies in the tree, and must change neither its cleanness nor the sdists.
    project.run(*upload)
    assert project.run("publish", "dist/release-1.0").stdout.count("already there") == 2


def test_a_conflict_in_the_static_index_stops_every_upload(project, pypi, tmp_path):
    pure(project, "release: {static_index: {all_wheels: true}}")
    project.run("index", make_wheel(tmp_path), "-o", "dist/index")
    assert "other bytes" in project.run("release", "--upload", status=1).stderr
    assert pypi.handle.files() == []

    shutil.rmtree(project.root / "dist/index")
    report = project.run("release", "--from=dist/release-1.0", "--upload", "--json").json
    assert report["destinations"] == {WHEEL: REPOSITORY + STATIC, SDIST: REPOSITORY}
    assert (project.root / "dist/index/demo" / WHEEL).is_file()
    assert pypi.handle.files() == [WHEEL, SDIST]


def test_without_a_repository_all_goes_to_the_static_index(project, pypi):
    pure(project, "release: {repository: none, static_index: {folder: public}}")
    env = {"TWINE_PASSWORD": "", "TWINE_REPOSITORY": "pypi"}
    report = project.run("release", "--upload", "--json", env=env).json
    assert (report["destinations"], pypi.requests) == ({WHEEL: STATIC, SDIST: STATIC}, [])
    assert (project.root / "public/demo" / WHEEL).is_file()
    assert "no repository" in project.run("publish", "public", status=2).stderr


@pytest.mark.parametrize(
    ("release", "said"),
    [
        ("{repository: none}", "wheelkiln.yaml:1: the wheels have no destination"),
        ("{static_index: {folder: pyproject.toml/index}}", "no writable directory"),
        ("{static_index: {base_url: 'https://example.org/{name}'}}", "no placeholders but"),
        ("{static_index: {base_url: example.org}}", "start with https://"),
    ],
)
def test_an_unusable_destination_is_found_before_the_build(project, release, said):
    pure(project, f"release: {release}")
    assert said in project.run("release", "--upload", status=2).stderr
    assert not list(project.root.rglob("*.whl"))


@pytest.mark.parametrize(
    ("name", "padding", "limit", "for_pypi", "places"),
    [
        (WHEEL.replace("any", "linux_x86_64"), 0, "", True, STATIC),
        (GPU_WHEEL, 0, "", False, REPOSITORY),
        (WHEEL, 101 << 20, "", True, STATIC),
        (WHEEL, 101 << 20, "size_limit: 102M", True, REPOSITORY),
    ],
)
def test_a_wheel_goes_to_the_repository_if_that_takes_it(
    project, name, padding, limit, for_pypi, places
):
    release = "release: {static_index: {}, allow: [untracked, experiment]}"
    pure(project, f"defaults: {{{limit}}}\n{release}")
    wheel = make_wheel(project.root, {"demo/data": bytes(padding)}, name=name, method=0)
    cell = load_cell(project.root, Selection())
    artifact = Artifact(wheel, cell)
    router = Router(Gate.of(cell.project), True, for_pypi, cell.project.release["static_index"])
    assert router.route([artifact]) == {wheel: places}
    assert artifact.limit.passes(wheel.stat().st_size)
    wheel.unlink()


def test_a_limit_below_pypis_is_the_projects_own_and_still_holds(project):
    pure(project, "defaults: {size_limit: 100c}\nrelease: {static_index: {}}")
    assert "over the limit" in project.run("wheel", status=1).stderr
