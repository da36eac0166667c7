"""Code for the Jetsons, which share more with other GPUs the newer the driver is."""

import pytest
from support.gpu_code import wheel_of
from support.reports import report

from wheelkiln.gpu.nvidia.capabilities import parse
from wheelkiln.gpu.nvidia.compatibility import narrow, unserved_gpus


@pytest.mark.parametrize("code", ["sm_101", "sm_110", "sm_101a", "sm_110f"])
@pytest.mark.parametrize("required", ["10.1", "11.0"])
def test_thor_is_one_gpu_under_both_of_its_numbers(project, tmp_path, code, required):
    wheel = wheel_of(tmp_path, [code])
    found = report(project, wheel, "--native", "--require", required, command="gpus")
    (verdicts,) = found["libraries"].values()
    assert [gpu for gpu, verdict in verdicts.items() if verdict != "none"] == ["11.0"]


def test_code_for_the_a100_runs_on_orin(project, tmp_path):
    project.run("gpus", wheel_of(tmp_path, ["sm_80"]), "--native", "--require=8.7")


@pytest.mark.parametrize(
    ("build", "allowed", "chosen"),
    [
        ("sm_87", "sm_80 sm_87 ptx_80", "sm_87"),
        ("sm_87", "sm_80 sm_90", "sm_80"),
        ("sm_87", "sm_80 ptx_75 ptx_80", "sm_80 ptx_80"),
        ("sm_89", "sm_80 sm_87", "sm_80"),
        ("sm_110", "sm_100 sm_101", "sm_101"),
        ("sm_101", "sm_100 sm_101 ptx_100", "sm_101"),
    ],
)
def test_a_limited_target_gets_code_for_older_drivers_too(build, allowed, chosen):
    build, allowed, chosen = (parse(text.split()) for text in (build, allowed, chosen))
    assert narrow(build, allowed) == chosen
    assert unserved_gpus(build, chosen) == []
