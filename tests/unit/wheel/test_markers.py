"""One list of requirements for all wheels of a version."""

import pytest
from packaging.requirements import Requirement
from packaging.tags import parse_tag

from wheelkiln.wheel.markers import Needs, common_requirements

X86, ARM = "manylinux_2_28_x86_64", "manylinux_2_28_aarch64"


def common(by_tag):
    wheels = []
    for tag, requirements in by_tag.items():
        wheels.append(Needs(tuple(parse_tag(tag)), [Requirement(text) for text in requirements]))
    found = common_requirements(wheels)
    return found and [str(requirement).replace('"', "'") for requirement in found]


@pytest.mark.parametrize(
    ("by_tag", "expected"),
    [
        (
            {f"cp311-cp311-{X86}": ["a", "b"], f"cp311-cp311-{ARM}": ["a"]},
            ["a", "b; platform_machine == 'x86_64'"],
        ),
        (
            {f"cp310-cp310-{X86}": ["a==1"], f"cp311-abi3-{X86}": ["a==2"]},
            ["a==1; python_version == '3.10'", "a==2; python_version >= '3.11'"],
        ),
        (
            {f"cp311-cp311-{X86}": ["a"], f"cp312-cp312-{X86}": [], f"cp311-cp311-{ARM}": []},
            ["a; platform_machine == 'x86_64' and python_version == '3.11'"],
        ),
        (
            {f"py3-none-{X86}": ["a; extra == 'p' or extra == 'q'"], f"py3-none-{ARM}": []},
            ["a; platform_machine == 'x86_64' and (extra == 'p' or extra == 'q')"],
        ),
        ({f"cp314-cp314-{X86}": ["a"], f"cp314-cp314t-{X86}": []}, None),
        ({f"py3-none-{X86}": ["a"], "py3-none-manylinux_2_17_x86_64": []}, None),
        ({f"py3-none-{ARM}": ["a"], "py3-none-any": []}, None),
    ],
)
def test_markers_say_which_wheel_needs_what(by_tag, expected):
    assert common(by_tag) == expected
