"""Which GPUs the code that nvcc made runs on."""

from support.kernels import KERNEL, cuda_project
from support.reports import report
from support.tools import gpu_targets, require_nvcc


def test_a_stub_neither_adds_nor_spoils_a_gpu(project):
    require_nvcc()
    stub = "    deps: [stub]\nlibraries: {stub: {sources: [s.cu], capabilities: [sm_90]}}"
    cuda_project(project, extra=stub).write({"s.cu": "int host_only() { return 1; }"})
    wheel = project.wheel()
    (verdicts,) = report(project, wheel, command="gpus")["libraries"].values()

    assert gpu_targets(project.binary(wheel)) == {"sm_80", "sm_90"}
    assert (verdicts["8.0"], verdicts["9.0"]) == ("native", "none")


def test_family_and_specific_targets_are_read_from_the_binary(project):
    require_nvcc()
    cuda_project(project).write({"csrc/kernel.cu": KERNEL + "int from_cuda() { return 1; }"})
    wheel = project.wheel("--set=cuda.capabilities=sm_100f,compute_120a")
    (verdicts,) = report(project, wheel, command="gpus")["libraries"].values()
    assert [gpu for gpu, verdict in verdicts.items() if verdict != "none"] == [
        "10.0",
        "10.3",
        "10.7",
        "12.0",
    ]
