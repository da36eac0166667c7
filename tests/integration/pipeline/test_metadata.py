"""Metadata that other tools wrote, or that must agree with theirs."""

import json

from packaging.metadata import Metadata
from support.kernels import cuda_project
from support.project import CONFIG, PYPROJECT
from support.tools import with_toolchain


def metadata_of(project, wheel):
    return Metadata.from_email(next(project.unpack(wheel).glob("*/METADATA")).read_bytes())


def test_a_form_feed_in_the_licence_loses_no_header(project):
    pyproject = PYPROJECT.replace("wheelkiln.backend", "scikit_build_core.build")
    pyproject += 'license = {file = "LICENSE"}\ndependencies = ["six"]\n'
    pyproject += "[tool.scikit-build]\nwheel.cmake = false"
    project.write({"pyproject.toml": pyproject, "LICENSE": b"one\n\f\ntwo\fthree\n"})
    project.write({"demo/__init__.py": "", "wheelkiln.yaml": "defaults: {name_suffix: -x}"})
    metadata = metadata_of(project, project.wheel())
    assert (metadata.name, list(map(str, metadata.requires_dist))) == ("demo-x", ["six"])
    assert metadata.license.split() == ["one", "two", "three"]


def test_auditwheels_bill_of_materials_is_kept(project):
    code = "#include <omp.h>"
    project.extension("omp_get_max_threads()", code, config=CONFIG + "    deps: [openmp]")
    (sbom,) = project.unpack(project.wheel("--set=manylinux=auto")).glob("*.dist-info/sboms/*")
    assert any("gomp" in part["name"] for part in json.loads(sbom.read_text())["components"])


def test_beside_torch_a_cuda_library_may_be_older_than_the_toolkits(project):
    toolkit = with_toolchain("cuda-12.9")
    cuda_project(project, "int from_cuda() { return 1; }")
    project.write({"pyproject.toml": PYPROJECT + 'dependencies = ["torch==2.9.1"]'})
    wheel = project.wheel("--set=toolchain=cuda-12.9", "--set=cuda.runtime=shared", env=toolkit)
    _, runtime = metadata_of(project, wheel).requires_dist
    assert runtime.name == "nvidia-cuda-runtime-cu12"
    assert "12.8.90" in runtime.specifier  # what that torch pins
    assert "13.0" not in runtime.specifier
