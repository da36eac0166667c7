"""onnxruntime-gpu, whose translation units differ in the GPUs that they have code for."""

import re

import pytest
from support.commands import run
from support.project import Project
from support.reports import report
from support.tools import require

LIBRARY = "onnxruntime/capi/libonnxruntime_providers_cuda.so"
STUBS = 13  # containers without a function, which cuobjdump lists too


@pytest.fixture(scope="module")
def wheel(download):
    return download("onnxruntime-gpu", "1.32.0", "cp312", "manylinux", "x86_64")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "empty")


def test_the_units_are_cuobjdumps(project, wheel):
    cuobjdump = require("cuobjdump", "./scripts/nox -s tests installs it")
    listed = run(cuobjdump, "-lelf", project.unpack(wheel) / LIBRARY).stdout
    cubins = re.findall(r"\.sm_(\w+)\.cubin$", listed, re.MULTILINE)
    units = report(project, wheel, command="gpus")["units"][LIBRARY]

    for gpu, target in {"8.0": "80", "8.6": "80", "9.0": "90a", "12.0": "120a"}.items():
        assert units[gpu] == [cubins.count(target) - STUBS, 621 - STUBS]


@pytest.mark.parametrize("limit", ["100M", "200M"])
def test_fit_takes_no_unit_from_the_gpus_that_it_keeps(project, wheel, limit):
    plans = project.run("fit", wheel, "--keep=8.6,8.9", f"--limit={limit}", "--json").json["plans"]
    assert plans
    assert all("sm_80" in plan["capabilities"] for plan in plans)


def test_it_needs_the_driver_of_cuda_13(project, wheel):
    found = report(project, wheel, "--driver=550", command="gpus")
    assert set(found["libraries"][LIBRARY].values()) == {"none"}
    assert found["needs_driver"][LIBRARY]["8.6"] == found["oldest_driver"] == 580
