"""A build that is named for a GPU does not quietly leave the project's kernels out."""

import pytest
from support.project import CONFIG
from support.systems import compiling

pytestmark = compiling

WITH_KERNELS = CONFIG + "    when: {cuda: {sources: [k.cu]}}\n"


@pytest.mark.parametrize(
    "variant", ["cuda: {}", "gpu: {}", "fast: {name_suffix: -cuda}", "fast: {local_version: cu130}"]
)
def test_a_name_that_promises_cuda_needs_it_on(project, variant):
    project.extension(config=WITH_KERNELS + f"variants: {{{variant}}}")
    said = project.run("wheel", "--variant", variant.partition(":")[0], status=2).stderr
    assert "wheelkiln.yaml: nothing turns CUDA on" in said
    assert "uses: [cuda]" in said


def test_a_capability_on_the_command_line_needs_cuda_on(project):
    project.extension(config=WITH_KERNELS)
    said = project.run("wheel", "--set=cuda.capabilities=sm_80", status=2).stderr
    assert "--config cuda" in said
