"""Which GPUs a piece of code, or a library of many, runs on."""

import pytest
from support.gpu_code import library

from wheelkiln.gpu import vendors
from wheelkiln.gpu.model import Gpu, VendorId
from wheelkiln.gpu.nvidia import capabilities


def nvidia(number):
    return Gpu(VendorId.NVIDIA, number)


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
    assert library(*units).outcome(nvidia(86)).verdict == verdict


@pytest.mark.parametrize(
    ("code", "runs", "does_not"),
    [
        ("sm_80", [80, 86, 87, 89], [75, 90]),
        ("sm_70", [70, 75], [72]),
        ("ptx_80", [80, 87, 90, 120], [75]),
        ("sm_90a", [90], [100]),
        ("ptx_90a", [90], [100]),
        ("sm_100f", [100, 103, 107], [110, 120]),
        ("ptx_120f", [120, 121], [130]),
    ],
)
def test_what_runs_where(code, runs, does_not):
    (parsed,) = capabilities.parse([code])
    assert [gpu for gpu in (*runs, *does_not) if parsed.runs_on(nvidia(gpu))] == runs


@pytest.mark.parametrize(
    ("units", "gpu", "driver", "outcome"),
    [
        (["sm_80", "sm_80", "sm_90"], 86, None, ("partial", 2, 3, None)),
        (["sm_80:580"], 80, 550, ("none", 0, 1, 580)),
        (["sm_80:580"], 80, 580, ("native", 1, 1, None)),
        (["sm_80:580"], 90, 550, ("none", 0, 1, None)),
        (["sm_80:525 ptx_80:575"], 80, 550, ("native", 1, 1, None)),
        (["sm_80:525 ptx_80:575"], 90, 550, ("none", 0, 1, 575)),
        (["sm_80:550 ptx_80:525"], 80, 535, ("jit", 1, 1, 550)),
        (["sm_80:525", "ptx_80:575"], 80, 550, ("partial", 1, 2, 575)),
    ],
)
def test_units_are_counted_under_a_driver(units, gpu, driver, outcome):
    assert library(*units).outcome(nvidia(gpu), driver) == outcome


def test_linking_again_needs_the_driver_of_the_parts():
    linked = library("sm_80:525", relocatable=["sm_80:525 ptx_80:575"])
    assert linked.outcome(nvidia(90), 575) == ("jit", 1, 1, None)
    assert linked.outcome(nvidia(90), 570) == ("none", 0, 1, 575)


@pytest.mark.parametrize(
    ("units", "oldest"),
    [
        (["sm_80:525 ptx_80:575"], 525),
        (["sm_80:525", "ptx_90:575"], 575),
        (["sm_80:525 ptx_80:575", "sm_90:525"], 575),
        (["sm_80:525", "sm_80:580"], 580),
    ],
)
def test_the_oldest_driver_minds_only_ptx_that_machine_code_does_not_replace(units, oldest):
    assert library(*units).oldest_driver == oldest


def test_code_runs_only_on_its_own_vendors_gpus_whatever_their_numbers():
    ptx, target = sorted(vendors.parse(["ptx_80", "gfx942"]))
    amd = Gpu(VendorId.AMD, 0x942)

    assert (ptx.vendor, target.vendor) == (VendorId.NVIDIA, VendorId.AMD)
    assert ptx.runs_on(nvidia(0x942)) and not ptx.runs_on(amd)
    assert target.runs_on(amd) and not target.runs_on(nvidia(0x942))


def test_labels_sort_by_vendor_and_gpu_with_machine_code_first():
    labels = ["sm_90", "sm_90a", "lto_90", "ptx_90", "sm_100f", "gfx90a", "gfx1100", "other_hip"]
    alphabetical = sorted(labels)
    assert sorted(alphabetical, key=vendors.label_order) == labels
