"""Driver versions as people type them, and NVIDIA's table."""

import pytest

from wheelkiln.errors import ConfigError, Location
from wheelkiln.gpu.nvidia import drivers


@pytest.mark.parametrize("text", ["550", "550.54", "550.54.15", "r550", "R550", " 550.54.15\r\n"])
def test_a_version_is_read_as_its_branch(text):
    assert drivers.parse(text, Location("--driver")) == 550


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "is a CUDA version") for text in ("12.4", "13", "12.4.1", "CUDA 12.4", "cu124")),
        *((text, "is not a driver version") for text in ("", "latest", "550.", "5505415", "0")),
    ],
)
def test_anything_else_is_refused_with_the_way_out(text, cause):
    with pytest.raises(ConfigError, match=f"(?s){cause}.*nvidia-smi"):
        drivers.parse(text, Location("--driver"))


def test_a_toolkit_that_the_table_lacks_needs_at_least_the_last_known_driver():
    assert [drivers.for_cuda_major(major) for major in (11, 12, 13, 99)] == [450, 525, 580, None]
    assert drivers.for_toolkit(99) >= 580
    assert drivers.for_ptx((99, 0)) >= drivers.for_ptx((9, 4)) > drivers.for_ptx((9, 0))


@pytest.mark.parametrize(
    ("gpu", "driver", "nearest"),
    [
        (35, 525, 470),
        (70, 590, 580),
        (70, 580, 580),
        (75, 595, 595),
        (120, 550, 570),
        (130, 550, 550),
    ],
)
def test_a_gpu_has_a_first_driver_and_may_have_a_last(gpu, driver, nearest):
    assert drivers.nearest_for_gpu(gpu, driver) == nearest
