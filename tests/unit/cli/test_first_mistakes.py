"""What newcomers get wrong, and what they are told."""

import pytest
from support.project import CONFIG, PYPROJECT
from support.systems import compiling
from support.wheels import make_wheel

CITABLE = PYPROJECT + 'license = "MIT"\n'


@pytest.mark.parametrize(
    "backend", ["wheelkiln.backend", pytest.param("setuptools.build_meta", marks=compiling)]
)
def test_a_variant_with_cuda_settings_but_no_cuda_is_refused(project, backend):
    project.extension(config="variants:\n  gpu:\n    cuda.capabilities: [sm_80]")
    project.write({"pyproject.toml": PYPROJECT.replace("wheelkiln.backend", backend)})
    said = project.run("wheel", "--variant", "gpu", status=2).stderr
    assert "wheelkiln.yaml:3" in said
    assert "uses: [cuda]" in said
    assert not list(project.root.rglob("*.whl"))


def test_half_of_an_unquoted_name_is_not_dropped(project):
    project.write({"pyproject.toml": CITABLE})
    project.write({"wheelkiln.yaml": "zenodo:\n  creators:\n    - {name: Family, Given}"})
    said = project.run("zenodo", "write", status=2).stderr
    assert "wheelkiln.yaml:3: 'Given'" in said
    assert "quote a value" in said
    assert not (project.root / ".zenodo.json").exists()

    project.write({"wheelkiln.yaml": "zenodo: {creators: {name: 'Family, Given', orcid: }}"})
    project.run("zenodo", "write")

    project.write({"wheelkiln.yaml": "", "CITATION.cff": "authors:\n- {name: Example, Inc.}"})
    assert "CITATION.cff:2: 'Inc.'" in project.run("zenodo", "write").stderr


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("    deps: [pybind11\nvariants: {}", "Close that list with ]"),
        ("variants:\n  a:\n    mode: opt\n    name_suffix:-a\n  b: {}", "and then a space"),
        ("variants: {cpu: {}, cuda: {}}", "Choose from: cpu, cuda."),
        ("variants: {gpu: {cuda.capabilities: [a100]}}", "That GPU has 8.0"),
    ],
)
@compiling
def test_the_hint_fits_the_mistake(project, config, said):
    project.extension(config=CONFIG + config)
    assert said in project.run("plan", "--variant", "gpu", status=2).stderr


def test_an_inspection_without_a_variant_points_to_the_built_ones(project):
    project.extension(config=CONFIG + "variants: {a: {}, b: {}}")
    make_wheel(project.root / "dist/b")
    assert "add --variant b." in project.run("size", status=2).stderr
