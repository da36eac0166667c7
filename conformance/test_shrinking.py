"""`shrink` on large GPU wheels from PyPI, judged by cuobjdump."""

import pytest
from support.commands import run
from support.project import Project
from support.shrinking import TRAINING, images, shrunk, without
from support.tools import new_venv, readelf

LINUX = ("manylinux", "x86_64")


def fatbin_of(library):
    return readelf(library, "--hex-dump=.hip_fatbin")


@pytest.mark.parametrize("dropped", [("sm_50", "sm_60"), ()], ids=["drop", "recompress"])
def test_xgboost_comes_under_pypis_limit_and_trains(download, cuobjdump, tmp_path, dropped):
    project, wheel = Project(tmp_path / "empty"), download("xgboost", "3.2.0", *LINUX)
    option = f"--drop={','.join(dropped)}" if dropped else "--recompress"

    smaller, report = shrunk(project, wheel, "--limit=100M", option)

    old, new = (project.unpack(each) / "xgboost/lib/libxgboost.so" for each in (wheel, smaller))
    assert report["bytes"] < 104_857_600
    assert set(report["changes"]) == ({"5.0", "5.2", "6.0", "6.1"} if dropped else set())
    assert images(new, cuobjdump) == without(images(old, cuobjdump), *dropped)
    python = new_venv(tmp_path / "venv", "--no-deps", smaller, "numpy", "scipy")
    assert float(run(python, "-c", TRAINING).stdout) > 0.95
    project.run("check", smaller)


@pytest.mark.parametrize(
    "release",
    [("bitsandbytes", "0.50.2", *LINUX), ("cupy-cuda12x", "14.3.0", "cp311", *LINUX)],
    ids=lambda release: release[0],
)
def test_other_wheels_lose_only_what_was_dropped(download, cuobjdump, tmp_path, release):
    project, wheel = Project(tmp_path / "empty"), download(*release)
    libraries = project.run("gpus", wheel, "--json").json["wheels"][0]["libraries"]

    smaller, report = shrunk(project, wheel, "--drop=sm_60", "--recompress")

    assert all(step["saved"] > 0 for step in report["steps"][2:])
    old, new = project.unpack(wheel), project.unpack(smaller)
    for name, verdicts in libraries.items():
        if "gfx942" in verdicts:
            assert fatbin_of(new / name) == fatbin_of(old / name)
            continue
        before = images(old / name, cuobjdump)
        dropped = {"sm_60"} & {target for target, _ in before}
        assert images(new / name, cuobjdump) == without(before, *dropped), name
