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


@pytest.mark.parametrize(
    ("codes", "gpu", "options", "verdict", "needed"),
    [
        ("sm_80", "8.7", [], "native", 595),
        ("sm_80 sm_87", "8.7", [], "native", None),
        ("sm_80", "8.7", ["--driver=580"], "none", 595),
        ("sm_80 ptx_80", "8.7", ["--driver=590"], "jit", 595),
        ("sm_80", "8.7", ["--driver=595"], "native", None),
        ("sm_70", "7.0", ["--driver=590"], "none", 580),
        ("sm_80", "7.0", ["--driver=590"], "none", None),
        ("sm_120", "12.0", ["--driver=550"], "none", 570),
    ],
)
def test_the_driver_that_a_verdict_rests_on(
    project, tmp_path, codes, gpu, options, verdict, needed
):
    found = report(project, wheel_of(tmp_path, [codes]), *options, command="gpus")
    ((name, verdicts),) = found["libraries"].items()
    assert (verdicts[gpu], found["needs_driver"][name].get(gpu)) == (verdict, needed)


@pytest.mark.parametrize("dropped", ["sm_87", "ptx_80"])
def test_shrink_says_that_orin_comes_to_need_a_new_driver(project, tmp_path, dropped):
    wheel = wheel_of(tmp_path, [f"sm_80 {dropped}"])
    said = project.run("shrink", wheel, "-o", "out", "--drop", dropped).output
    assert "Needs driver 595 to be native: 8.7" in said


def test_keeping_orin_keeps_its_code_for_older_drivers(project, tmp_path):
    wheel = wheel_of(tmp_path, ["sm_75 sm_80 ptx_80"])
    project.run("shrink", wheel, "-o", "out", "--keep=8.7")
    smaller = project.root / "out" / wheel.name
    project.run("gpus", smaller, "--require=8.7", "--driver=580")
    project.run("gpus", smaller, "--require=8.7", "--native")
    project.run("gpus", smaller, "--require=7.5", status=1)
