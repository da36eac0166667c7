"""Which Pythons can install a wheel."""

import pytest

from wheelkiln.errors import ConfigError
from wheelkiln.toolchain.python.pythons import versions_that_install
from wheelkiln.wheel.names import WheelName

ASKED = ("3.10", "3.12", "3.13", "3.13t")


@pytest.mark.parametrize(
    ("tag", "requires_python", "fitting"),
    [
        ("cp312-abi3", "", "3.12 3.13"),
        ("cp39-abi3", ">=3.13", "3.13"),
        ("cp312-cp312", "", "3.12"),
        ("cp313-cp313t", "", "3.13t"),
        ("cp310.cp313-none", "", "3.10 3.13 3.13t"),
        ("py2.py3-none", "<3.13", "3.10 3.12"),
        ("py312-none", "nonsense", "3.12 3.13 3.13t"),
    ],
)
def test_the_tags_and_requires_python_decide(tag, requires_python, fitting):
    versions = versions_that_install(
        WheelName.parse(f"a-1-{tag}-linux_x86_64.whl"), requires_python
    )
    assert [version for version in map(str, versions) if version in ASKED] == fitting.split()


def test_a_wheel_for_pypy_fits_no_cpython():
    with pytest.raises(ConfigError, match="No CPython fits"):
        versions_that_install(WheelName.parse("a-1-pp310-pypy310_pp73-linux_x86_64.whl"), "")
