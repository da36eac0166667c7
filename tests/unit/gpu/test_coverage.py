"""Which GPUs a piece of code, or a library of many, runs on."""

import pytest
from support.gpu_code import library

from wheelkiln.gpu.nvidia import capabilities, compatibility


@pytest.mark.parametrize(
    ("units", "verdict"),
    [
        (["sm_80", "sm_86"], "native"),
        (["sm_80", "ptx_75"], "jit"),
        (["sm_80", "sm_90"], "partial"),
        (["sm_75", "sm_89"], "none"),
    ],
)
def test_every_translation_unit_counts(units, verdict):
    assert library(*units).outcome(86).verdict == verdict


@pytest.mark.parametrize(
    ("code", "runs", "does_not"),
    [
        ("sm_80", [80, 86, 89], [75, 87, 90]),
        ("sm_87", [87], [89]),
        ("ptx_80", [80, 87, 90, 120], [75]),
        ("sm_90a", [90], [100]),
        ("ptx_90a", [90], [100]),
        ("sm_100f", [100, 103, 107], [110, 120]),
        ("ptx_120f", [120, 121], [130]),
    ],
)
def test_what_runs_where(code, runs, does_not):
    (parsed,) = capabilities.parse([code])
    assert [gpu for gpu in (*runs, *does_not) if compatibility.runs_on(parsed, gpu)] == runs
