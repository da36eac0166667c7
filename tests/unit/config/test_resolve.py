"""How configs compose."""

import json
import random

import pytest
from support.reports import explained

from wheelkiln.config.project import load_project
from wheelkiln.config.resolve import resolve
from wheelkiln.config.selection import Selection


def test_cuda_clang_keeps_each_values_file_and_line(project):
    report = project.run("explain", "--json", "--config", "cuda_clang").json
    listed = report["settings"]["cuda.capabilities"]

    assert report["configs"] == ["cuda", "tensorrt", "cuda_clang"]
    assert listed["value"] == ["sm_60", "sm_70", "sm_80", "sm_89", "compute_90"]
    assert listed["origins"] == ["wheelkiln/configs/cuda_clang.yaml:5"]


def test_the_order_is_defaults_environment_variant_config_set(project):
    project.write(
        {
            "wheelkiln.yaml": "defaults: {jobs: 1}\nvariants: {v: {jobs: 3}}",
            "configs/c.yaml": "jobs: 4",
        }
    )
    steps = ("--variant=v", "--config=c", "--set=jobs=5")
    assert explained(project, "jobs")["value"] == 1
    for count in range(4):
        found = explained(project, "jobs", *steps[:count], env={"MAX_JOBS": 2})
        assert found["value"] == count + 2
    origins = [lost["origin"] for lost in found["overridden"]]
    assert origins == ["wheelkiln.yaml:1", "$MAX_JOBS", "wheelkiln.yaml:2", "configs/c.yaml:1"]


def test_a_config_reached_twice_applies_once(project):
    project.write(
        {
            "configs/base.yaml": "copts: [-Wall]\njobs: 1",
            "configs/left.yaml": "uses: [base]\njobs: 2",
            "configs/right.yaml": "uses: [base]",
        }
    )
    diamond = ("--config=left", "--config=right")
    assert explained(project, "copts", *diamond)["value"] == ["-Wall"]
    assert explained(project, "jobs", *diamond)["value"] == 2
    assert explained(project, "jobs", *diamond, "--config=base")["value"] == 1
    assert explained(project, "copts", *diamond, "--config=base")["value"] == ["-Wall"]


@pytest.mark.parametrize(("extra", "enabled"), [("", "on"), ("\nreplace: true", "off")])
def test_a_projects_config_goes_on_top_of_the_built_in_one(project, extra, enabled):
    project.write({"configs/cuda.yaml": f"jobs: 7{extra}", "configs/train.yaml": "lr: [0.1"})
    assert explained(project, "jobs", "--config=cuda")["value"] == 7
    assert explained(project, "cuda.enable", "--config=cuda")["value"] == enabled


def test_set_replaces_a_list_and_appends_to_one(project):
    project.write({"wheelkiln.yaml": "defaults: {copts: [-a]}"})
    assert explained(project, "copts", "--set=copts=-b")["value"] == ["-b"]
    assert explained(project, "copts", "--set=copts+=-b")["value"] == ["-a", "-b"]


@pytest.mark.parametrize("seed", range(20))
def test_in_any_graph_of_configs_each_applies_once_after_those_it_uses(project, seed):
    dice = random.Random(seed)
    uses = {f"c{n}": [f"c{m}" for m in range(n) if dice.random() < 0.4] for n in range(8)}
    for name, used in uses.items():
        project.write({f"configs/{name}.yaml": json.dumps({"uses": used, "copts": [name]})})
    named = tuple(dice.choices(list(uses), k=4))

    resolved = resolve(load_project(project.root), Selection(None, named), {}).entries
    order = [flag.text for flag in resolved["copts"].value]

    assert len(order) == len(set(order))
    assert set(named) <= set(order)
    assert all(order.index(used) < order.index(name) for name in order for used in uses[name])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("launcher", "sccache"),
        ("cxx", "g++"),
        ("toolchain", "cpu"),
        ("cuda.root", "/cuda"),
        ("cuda.version", "13"),
        ("manylinux", "auto"),
    ],
)
@pytest.mark.parametrize("how", ["--set={}=", "--variant=quoted", "--variant=listed"])
def test_a_setting_that_is_empty_by_default_can_be_cleared(project, key, value, how):
    variants = {"quoted": {key: ""}, "listed": {key: []}}
    project.write({"wheelkiln.yaml": json.dumps({"defaults": {key: value}, "variants": variants})})
    found = explained(project, key, how.format(key))
    assert (found["value"], found["overridden"][0]["value"]) == (None, value)


@pytest.mark.parametrize("key", ["mode", "cuda.separable", "cuda.capabilities", "size_limit"])
def test_no_value_is_guessed_for_an_empty_one(project, key):
    assert project.run("explain", f"--set={key}=", status=2).stderr.startswith("--set")


@pytest.mark.parametrize("name", ["CPATH", "LIBRARY_PATH", "PKG_CONFIG_PATH", "NVCC_APPEND_FLAGS"])
def test_a_variable_that_the_tools_read_is_an_entry_of_env(project, name):
    shell = {"LD_LIBRARY_PATH": "/lib", name: "shell"}
    found = explained(project, "env", env=shell)
    assert found["value"][name] == "shell"
    assert f"${name}" in found["origins"]

    project.write({"wheelkiln.yaml": f"defaults: {{env: {{{name}: file}}}}"})
    found = explained(project, "env", env=shell)
    assert (found["value"][name], found["value"]["LD_LIBRARY_PATH"]) == ("file", "/lib")
    assert found["overridden"] == [{"value": {name: "shell"}, "origin": f"${name}"}]


def test_only_another_backend_has_the_variables_of_cmake(project):
    shell = {"CMAKE_ARGS": "-DA=1"}
    for backend, has_it in (("wheelkiln.backend", False), ("scikit_build_core.build", True)):
        project.write({"pyproject.toml": f'[build-system]\nbuild-backend = "{backend}"'})
        assert ("$CMAKE_ARGS" in explained(project, "env", env=shell)["origins"]) == has_it
