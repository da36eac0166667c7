"""The driver that code from the real CUDA 12.9 and 13.0 needs. cuobjdump names the toolkit."""

import re

import pytest
from support.commands import run
from support.kernels import KERNEL
from support.reports import report
from support.tools import TOOLCHAINS, require, with_toolchain
from support.wheels import make_wheel

from wheelkiln.audit.breakdown import break_down

pytestmark = pytest.mark.in_process

BOTH = "-gencode=arch=compute_80,code=[sm_80,compute_80]"
ZSTD = "--compress-mode=size -Xfatbin=-compress-all"
# NVIDIA's release notes, by what cuobjdump prints.
DRIVERS = {"toolkit=129": 525, "toolkit=12.9": 525, "toolkit=13.0": 580}
PTX_DRIVERS = {".version 8.8": 575, ".version 9.0": 580}


@pytest.fixture(scope="module")
def fatbin(tmp_path_factory):
    with_toolchain("cuda-12.9", "cuda-13.0")
    directory, made = tmp_path_factory.mktemp("fatbins"), {}
    (directory / "k.cu").write_text(KERNEL)

    def compiled(toolkit, flags=BOTH):
        if (toolkit, flags) not in made:
            made[toolkit, flags] = path = directory / f"{len(made)}.fatbin"
            nvcc = TOOLCHAINS / f"cuda-{toolkit}/bin/nvcc"
            run(nvcc, "-fatbin", *flags.split(), directory / "k.cu", "-o", path)
        return made[toolkit, flags]

    return compiled


def wheel_with(directory, *fatbins):
    return make_wheel(directory, {"k.fatbin": b"".join(path.read_bytes() for path in fatbins)})


def dumped(path, option, pattern):
    cuobjdump = require("cuobjdump", "./scripts/nox -s tests installs it")
    return re.search(pattern, run(cuobjdump, option, path).stdout)[0]


@pytest.mark.parametrize("toolkit", ["12.9", "13.0"])
@pytest.mark.parametrize("flags", [BOTH, "-gencode=arch=compute_100,code=sm_100"])
def test_machine_code_needs_the_driver_of_its_toolkit(fatbin, toolkit, flags, tmp_path):
    path = fatbin(toolkit, flags)
    expected = DRIVERS[dumped(path, "-elf", r"toolkit=[\d.]+")]
    assert break_down(wheel_with(tmp_path, path)).oldest_driver == expected


@pytest.mark.parametrize("toolkit", ["12.9", "13.0"])
def test_ptx_alone_needs_the_driver_of_its_isa(fatbin, toolkit, tmp_path):
    path = fatbin(toolkit, "-gencode=arch=compute_80,code=compute_80")
    expected = PTX_DRIVERS[dumped(path, "-ptx", r"\.version [\d.]+")]
    assert break_down(wheel_with(tmp_path, path)).oldest_driver == expected


def test_zstd_needs_a_newer_driver_than_its_toolkit(fatbin, tmp_path):
    wheel = wheel_with(tmp_path, fatbin("12.9", f"{BOTH} {ZSTD}"))
    assert break_down(wheel).oldest_driver == 550


def test_a_wheel_without_gpu_code_needs_no_driver(tmp_path):
    assert break_down(make_wheel(tmp_path)).oldest_driver is None


def test_cuda_13_code_is_none_under_driver_550(project, fatbin, tmp_path):
    wheel = wheel_with(tmp_path, fatbin("13.0"))
    found = report(project, wheel, "--driver=550.54.15", command="gpus")
    result = project.run("gpus", wheel, "--driver=r550", "--require=8.0", status=1)

    assert set(found["libraries"]["k.fatbin"].values()) == {"none"}
    assert found["needs_driver"]["k.fatbin"]["8.0"] == found["oldest_driver"] == 580
    assert "7.5" not in found["needs_driver"]["k.fatbin"]
    assert "0 of 1, needs driver 580" in result.stdout
    assert "with driver 550: 0 of 1 translation units run, and it needs driver 580" in result.stderr
    project.run("gpus", wheel, "--driver=580", "--require=8.0", "--native")
    assert "CUDA version" in project.run("gpus", wheel, "--driver=12.4", status=2).stderr


def test_ptx_from_a_newer_toolkit_than_the_driver_is_none(project, fatbin, tmp_path):
    wheel = wheel_with(tmp_path, fatbin("12.9"))
    old, new = (report(project, wheel, f"--driver={d}", command="gpus") for d in (570, 575))

    assert [old["libraries"]["k.fatbin"][gpu] for gpu in ("8.0", "9.0")] == ["native", "none"]
    assert old["needs_driver"]["k.fatbin"]["9.0"] == 575
    assert new["libraries"]["k.fatbin"]["9.0"] == "jit"
    # Whatever the toolkit, Orin shares machine code only later, and Rubin is too new.
    assert new["needs_driver"] == {"k.fatbin": {"8.7": 595, "10.7": 615}}


def test_units_of_two_toolkits_in_one_binary_are_told_apart(project, fatbin, tmp_path):
    flags = "-gencode=arch=compute_100,code=sm_100"
    wheel = wheel_with(tmp_path, *(fatbin(each, flags) for each in ("12.9", "13.0", "12.9")))
    assert report(project, wheel, "--driver=575", command="gpus")["units"]["k.fatbin"]["10.0"] == [
        2,
        3,
    ]
