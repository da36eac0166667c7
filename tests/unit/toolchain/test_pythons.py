"""Which Pythons can install a wheel."""

import pytest

from wheelkiln.toolchain.python.wheelpython import fitting_versions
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
        ("pp310-pypy310_pp73", "", ""),
    ],
)
def test_the_tags_and_requires_python_decide(tag, requires_python, fitting):
    versions = fitting_versions(WheelName.parse(f"a-1-{tag}-linux_x86_64.whl"), requires_python)
    assert [version for version in versions if version in ASKED] == fitting.split()
