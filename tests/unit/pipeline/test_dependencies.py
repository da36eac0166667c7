"""Requirements that a build adds."""

import zipfile

import pytest
from packaging.metadata import Metadata
from support.project import PYPROJECT
from support.repositories import PURE


def build(project, lines, config="{}"):
    project.write({**PURE, "pyproject.toml": PYPROJECT + lines, "wheelkiln.yaml": config})
    project.run("sdist")
    result = project.run("wheel")
    with zipfile.ZipFile(result.stdout.splitlines()[0]) as wheel:
        metadata = Metadata.from_email(wheel.read("demo-1.0.dist-info/METADATA"))
    return list(map(str, metadata.requires_dist or ())), result.stderr


def test_dynamic_dependencies_may_stay_empty(project):
    assert build(project, 'dynamic = ["dependencies"]')[0] == []


@pytest.mark.parametrize(
    ("lines", "required", "warning"),
    [
        ('dependencies = ["numpy"]', ["numpy", "six"], "pyproject.toml:9: dependencies is static"),
        ("", ["six"], "dependencies is static"),
        ('dependencies = ["six"]', ["six"], ""),
        ('dynamic = ["dependencies"]', ["six"], ""),
    ],
)
def test_adding_to_static_dependencies_warns(project, lines, required, warning):
    found, said = build(project, lines, "defaults: {dependencies: [six]}")
    assert found == required
    assert warning in said and ("dynamic" in said) == bool(warning)
