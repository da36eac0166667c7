"""Newcomers' mistakes that show only once there is a compiler."""

import pytest
from support.project import CONFIG


def test_a_capability_for_a_variant_without_cuda_is_a_warning(project):
    project.extension(config=CONFIG + "variants: {cpu: {}}")
    said = project.run("plan", "--variant=cpu", "--set=cuda.capabilities=8.0").stderr
    assert "without CUDA" in said


@pytest.mark.parametrize(
    ("config", "variant"),
    [
        ("variants: {cuda: {cuda: {enable: off, version: 13}}}", "cuda"),
        ("defaults: {cuda.capabilities: 8.0}\nvariants: {cpu: {}}", "cpu"),
    ],
)
def test_cuda_that_is_off_on_purpose_is_no_warning(project, config, variant):
    project.extension(config=CONFIG + config)
    assert "without CUDA" not in project.run("plan", "--variant", variant).stderr


def test_a_missing_header_names_its_dep(project):
    project.extension(declarations="#include <nanobind/nanobind.h>")
    assert "deps: [nanobind]" in project.run("compile", status=1).stderr
