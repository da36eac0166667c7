"""Values as people and other tools write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded
from support.reports import explained

from wheelkiln.errors import ConfigError
from wheelkiln.gpu.nvidia import capabilities
from wheelkiln.sizes import parse_size


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("[8.0, 12.0]", ["sm_80", "sm_120"]),
        ('"8.0;9.0a"', ["sm_80", "sm_90a"]),
        ("[12.0, 9.0]", ["sm_90", "sm_120"]),
        ("80-real 90 100-virtual", ["sm_80", "compute_90", "ptx_100"]),
        ("SM_80,9.0+ptx", ["sm_80", "compute_90"]),
    ],
)
def test_every_spelling_of_capabilities(project, written, meant):
    project.write({"wheelkiln.yaml": f"defaults:\n  cuda:\n    capabilities: {written}"})
    assert explained(project, "cuda.capabilities")["value"] == meant


@pytest.mark.parametrize(
    ("variable", "text", "meant"),
    [
        ("TF_CUDA_COMPUTE_CAPABILITIES", "7.5,8.0", ["sm_75", "compute_80"]),
        ("TORCH_CUDA_ARCH_LIST", "7.5;8.0", ["sm_75", "sm_80"]),
        ("TORCH_CUDA_ARCH_LIST", "Ampere", ["sm_80", "compute_86"]),
        ("TORCH_CUDA_ARCH_LIST", "Hopper;Rubin", ["compute_90", "compute_107"]),
        ("CUDAARCHS", "75-real;80", ["sm_75", "compute_80"]),
    ],
)
def test_each_variable_is_read_as_its_owner_reads_it(project, variable, text, meant):
    assert explained(project, "cuda.capabilities", env={variable: text})["value"] == meant


@seeded
@given(st.text("0123456789.+-_ afsmMkptxPTX,;"))
def test_any_text_is_a_size_or_capability_or_a_clear_error(text):
    for read in (parse_size, lambda words: capabilities.parse(capabilities.split(words))):
        try:
            assert read(text) is not None
        except ConfigError as error:
            assert str(error)
