"""Newcomers' mistakes that show only once there is a compiler."""

import pytest
from support.project import CONFIG


@pytest.mark.parametrize(
    ("config", "options", "is_warned"),
    [
        ("variants: {cuda12: {}}", ["--variant=cuda12"], True),
        ("", ["--set=cuda.capabilities=8.0"], True),
        ("variants: {cuda: {cuda: {enable: off, version: 13}}}", ["--variant=cuda"], False),
        ("defaults: {cuda.capabilities: 8.0}\nvariants: {cpu: {}}", ["--variant=cpu"], False),
    ],
)
def test_cuda_that_seems_forgotten_is_a_warning(project, config, options, is_warned):
    project.extension(config=CONFIG + config)
    assert ("without CUDA" in project.run("plan", *options).stderr) == is_warned


def test_a_missing_header_names_its_dep(project):
    project.extension(declarations="#include <nanobind/nanobind.h>")
    assert "deps: [nanobind]" in project.run("compile", status=1).stderr
