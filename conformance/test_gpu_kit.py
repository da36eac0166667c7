"""The kit that the session gpu_kit has just made, on a machine that has no GPU."""

import json
import shutil
import sys

import pytest
from support.commands import run
from support.tools import REPOSITORY, TEST_TOOLS, require

KIT = REPOSITORY / "dist/gpu-kit"
NO_GPU = 77


@pytest.fixture
def kit(tmp_path):
    """A copy, so that nothing can depend on where it was made."""
    require((KIT / "kit.json").exists(), "./scripts/nox -s gpu_kit")
    return shutil.copytree(KIT, tmp_path / "a copy")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Python 3.12 with no package at all, not even pip."""
    base = sys.executable if sys.version_info[:2] == (3, 12) else require("python3.12", TEST_TOOLS)
    directory = tmp_path_factory.mktemp("bare")
    run(base, "-m", "venv", "--without-pip", directory)
    return directory / "bin/python"


def run_without_gpu(python, kit, *cases, status):
    """Returns the output, and the report's cases by name. No variable leads to a package."""
    bare = ("env", "-i", "CUDA_VISIBLE_DEVICES=")
    output = run(*bare, python, "run.py", *cases, cwd=kit, status=status).stdout
    report = json.loads((kit / "gpu-kit-report.json").read_bytes())
    assert report["python"].startswith("3.12.") and report["gpu"] is None
    return output, {case["name"]: case for case in report["cases"]}


def test_each_wheel_gets_as_far_as_its_launches(python, kit):
    output, cases = run_without_gpu(python, kit, status=NO_GPU)

    assert len(cases) == len(list((kit / "wheels").iterdir()))
    assert cases.pop("one-wheel-torch")["result"] == "SKIPPED"
    assert "It needs torch 2.11 with CUDA 13" in output
    for case in cases.values():
        assert case["result"] == "reached the launch"
        errors = [launch["error_name"] for launch in case["launches"]]
        assert errors in (3 * ["cudaErrorInsufficientDriver"], 3 * ["cudaErrorNoDevice"])


def test_the_split_wheels_depend_on_their_parts(python, kit):
    manifest = json.loads((kit / "kit.json").read_bytes())
    names = [case["name"] for case in manifest["cases"] if "split" in case["name"]]
    for case in manifest["cases"]:
        case["wheels"] = [wheel for wheel in case["wheels"] if "_part1-" not in wheel]
    (kit / "kit.json").write_text(json.dumps(manifest))

    _, cases = run_without_gpu(python, kit, *names, status=1)

    assert {"split", "split-rdc", "split-stub", "one-wheel-split"} <= set(cases)
    for case in cases.values():
        assert "cannot open shared object file" in case["explanation"]


@pytest.mark.parametrize("gpu", ["8.0", "8.9", "9.0", "12.0"])
def test_a_common_gpu_meets_every_verdict(kit, gpu):
    cases = json.loads((kit / "kit.json").read_bytes())["cases"]
    builds = [build for case in cases for build in case["builds"]]

    assert {build["verdicts"]["520"][gpu][0] for build in builds} == {"none"}
    verdicts = {build["verdicts"]["580"][gpu][0] for build in builds}
    assert verdicts == {"native", "jit", "partial", "none"}
