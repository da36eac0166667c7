"""The example with clang, with TensorRT and on a GPU."""

import pytest
from support.commands import run
from support.shrinking import shrunk
from support.tools import find, gpu_targets, new_venv, with_toolchain

DOT = "import fastops; print(fastops.dot([2], [3]))"


def test_the_example_builds_under_cuda_clang_with_no_other_setting(example):
    result = example.run("wheel", "--config=cuda_clang", env=with_toolchain("cuda-12.9"))
    wheel = example.root / result.stdout.strip()

    assert "with clang" in result.stderr
    cubins = {"sm_60", "sm_70", "sm_80", "sm_89", "sm_90"}
    assert gpu_targets(example.binary(wheel)) == {*cubins, "ptx_90"}
    assert example.python(wheel, DOT) == "6.0"


@pytest.mark.gpu
@pytest.mark.parametrize("is_shrunk", [False, True], ids=["built", "shrunk"])
@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_the_examples_kernels_agree_with_the_cpu_on_a_gpu(example, compiler, is_shrunk):
    if not find("nvidia-smi"):
        pytest.skip("There is no GPU.")
    sets = (f"--set=cuda.compiler={compiler}", "--set=cuda.capabilities=sm_60,native")
    env = with_toolchain("cuda-12.9")
    wheel = example.wheel("--config=cuda", "--set=toolchain=cuda-12.9", *sets, env=env)
    if is_shrunk:
        wheel, _ = shrunk(example, wheel, "--drop=sm_60", "--recompress")
    code = """
import fastops, math
x = [math.sin(i) for i in range(70_001)]
def results(**on):
    return [*fastops.saxpy(2, x, x, **on), *fastops.softmax(x, **on), fastops.dot(x, x, **on)]
pairs = zip(results(device="cpu"), results(device="cuda"), strict=True)
print(all(math.isclose(a, b, rel_tol=1e-5) for a, b in pairs))
"""
    assert example.python(wheel, code) == "True"
    example.run(
        "gpus",
        wheel,
        "--native",
        "--require",
        run("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").stdout,
    )


def test_the_examples_tensorrt_variant_reports_the_real_librarys_version(example, tmp_path):
    result = example.run("wheel", "--through-build", "--variant=tensorrt")
    wheel = example.root / result.stdout.strip()
    python = new_venv(tmp_path / "venv", wheel)
    code = """
import fastops, importlib.metadata as m
print(*fastops.tensorrt_version()[:2], *m.version("tensorrt-dispatch-cu12-libs").split(".")[:2])
"""
    reported = run(python, "-c", code).stdout.split()

    assert reported[:2] == reported[2:]
    assert not list(example.unpack(wheel).rglob("libnvinfer*"))
