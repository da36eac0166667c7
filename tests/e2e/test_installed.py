"""wheelkiln, installed away from its checkout, runs the main job on a copy of the example."""

import os
import sysconfig

import pytest
from support.commands import run
from support.project import Project
from support.tools import EXAMPLE, copy_example, find, gpu_targets, new_venv, require_nvcc
from support.wheelkiln_itself import own_git_url, own_wheel


def path_without_the_test_environment() -> str:
    """nvcc stays, as it may be that environment's."""
    nvcc = find("nvcc")
    directories = [*os.get_exec_path(), *([str(nvcc.parent)] if nvcc else [])]
    return os.pathsep.join(path for path in directories if path != sysconfig.get_path("scripts"))


@pytest.mark.parametrize("source", [own_wheel, own_git_url])
def test_the_main_job(source, tmp_path):
    require_nvcc()
    python = new_venv(tmp_path / "venv", source(tmp_path / "wheelkiln"))
    example = Project(copy_example(tmp_path / "fastops"))
    (example.root / ".zenodo.json").unlink()
    # One capability compiles in a third of the time.
    env = {"PATH": path_without_the_test_environment(), "TF_CUDA_COMPUTE_CAPABILITIES": "sm_80"}

    result = run(python.with_name("nox"), cwd=example.root, env=env)

    where = run(python, "-c", "import wheelkiln; print(wheelkiln.__file__)", cwd=example.root)
    assert where.stdout.startswith(str(tmp_path / "venv"))
    (cpu,) = example.root.glob("dist/cpu/fastops-*.whl")
    (cuda,) = example.root.glob("dist/cuda/fastops_cuda-*.whl")
    for wheel in (cpu, cuda):
        assert example.python(wheel, "import fastops; print(fastops.dot([2], [3]))") == "6.0"
        assert f"{wheel.stat().st_size:,} bytes" in result.output
    assert gpu_targets(*example.unpack(cuda).glob("fastops/*.so")) == {"sm_80"}
    assert (example.root / ".zenodo.json").read_bytes() == (EXAMPLE / ".zenodo.json").read_bytes()
