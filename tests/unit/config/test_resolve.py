"""How configs compose, and what a bad one is told."""

import json
import random

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import CONFIG
from support.tools import EXAMPLE, REPOSITORY

from wheelkiln.config.project import load_project
from wheelkiln.config.reference import generated_files
from wheelkiln.config.resolve import resolve
from wheelkiln.config.selection import Selection
from wheelkiln.errors import ConfigError
from wheelkiln.gpu.nvidia import capabilities, compatibility
from wheelkiln.sizes import parse_size

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def explained(project, key, *selection, env=None):
    return project.run("explain", "--json", *selection, env=env).json["settings"][key]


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


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("[8.0, 12.0]", ["sm_80", "sm_120"]),
        ('"8.0;9.0a"', ["sm_80", "sm_90a"]),
        ("[12.0, 9.0]", ["sm_90", "sm_120"]),
        ("80-real 90 100-virtual", ["sm_80", "compute_90", "ptx_100"]),
        ("SM_80,9.0+ptx", ["sm_80", "compute_90"]),
    ],
)
def test_every_spelling_of_capabilities(project, written, meant):
    project.write({"wheelkiln.yaml": f"defaults:\n  cuda:\n    capabilities: {written}"})
    assert explained(project, "cuda.capabilities")["value"] == meant


@pytest.mark.parametrize(
    ("variable", "text", "meant"),
    [
        ("TF_CUDA_COMPUTE_CAPABILITIES", "7.5,8.0", ["sm_75", "compute_80"]),
        ("TORCH_CUDA_ARCH_LIST", "7.5;8.0", ["sm_75", "sm_80"]),
        ("TORCH_CUDA_ARCH_LIST", "Ampere", ["sm_80", "compute_86"]),
        ("CUDAARCHS", "75-real;80", ["sm_75", "compute_80"]),
    ],
)
def test_each_variable_is_read_as_its_owner_reads_it(project, variable, text, meant):
    assert explained(project, "cuda.capabilities", env={variable: text})["value"] == meant


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("defaults:\n  mdoe: dbg", ["wheelkiln.yaml:2", "Did you mean mode?"]),
        ("defaults:\n  uses: [cdua]", ["wheelkiln.yaml:2", "Did you mean cuda?"]),
        ("defaults:\n  jobs: [1]", ["wheelkiln.yaml:2", "whole number"]),
        ("defaults:\n  jobs: 1\n  jobs: 2", ["wheelkiln.yaml:3", "2"]),
        ("defaults:\n  linkopts: [-Wl,-z,now]", ['Quote it: "-Wl,-z,now"']),
        ("defaults:\n  size_limit: 1.5Q", ["wheelkiln.yaml:2", "not a unit"]),
        ("defaults:\n  size_limit: 100", ["no unit"]),
        ("defaults:\n  cuda.capabilities: [sm_80a]", ["does not exist"]),
        ("defaults: {mode: fast, jbos: 1}\nvarients: {}", ["fastbuild", "jobs?", "variants?"]),
        ("format: 2", ["Upgrade wheelkiln"]),
    ],
)
def test_a_bad_file_gets_every_place_and_way_out_and_nothing_is_written(project, text, said):
    project.extension(config=f"{text}\n{CONFIG}")
    before = sorted(project.root.rglob("*"))

    message = project.run("wheel", status=2).stderr

    assert [words for words in said if words not in message] == []
    assert sorted(project.root.rglob("*")) == before


def test_a_cycle_is_named(project):
    project.write({"configs/a.yaml": "uses: [b]", "configs/b.yaml": "uses: [a]"})
    message = project.run("explain", "--config=a", status=2).stderr
    assert "configs/b.yaml:1" in message
    assert "a -> b -> a" in message


def test_an_unknown_variant_gets_a_suggestion(project):
    project.write({"wheelkiln.yaml": "variants: {gpu: {}}"})
    assert "Did you mean gpu?" in project.run("explain", "--variant=gpo", status=2).stderr


def test_the_reference_and_the_schemas_are_current():
    for name, text in generated_files().items():
        assert (REPOSITORY / name).read_text() == text, "Run scripts/generate_reference.py"


def test_the_schemas_take_real_files_and_refuse_a_typo():
    schemas = {n: json.loads(t) for n, t in generated_files().items() if n.endswith(".json")}
    of_project, of_config = schemas.values()
    jsonschema.validate(yaml.safe_load((EXAMPLE / "wheelkiln.yaml").read_text()), of_project)
    for config in (REPOSITORY / "configs").iterdir():
        jsonschema.validate(yaml.safe_load(config.read_text()), of_config)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"cuda": {"capabilites": []}}, of_config)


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


CODES = st.builds(capabilities.Code, st.integers(100, 129), st.sampled_from("af "), st.booleans())


@seeded
@given(st.sets(CODES.map(lambda code: code._replace(suffix=code.suffix.strip()))))
def test_spelling_capabilities_and_reading_them_back_loses_nothing(codes):
    assert set(capabilities.parse(capabilities.spell(codes))) == codes


@seeded
@given(
    st.integers(0, 10**9), st.sampled_from([("c", 1), ("k", 1024), (" MiB", 2**20), ("GB", 10**9)])
)
def test_sizes_scale_by_their_unit(number, unit):
    assert parse_size(f"{number}{unit[0]}") == number * unit[1]


@seeded
@given(st.text("0123456789.+-_ afsmMkptxPTX,;"))
def test_any_text_is_a_size_or_capability_or_a_clear_error(text):
    for read in (parse_size, lambda words: capabilities.parse(capabilities.split(words))):
        try:
            assert read(text) is not None
        except ConfigError as error:
            assert str(error)


@pytest.mark.parametrize(
    ("code", "runs", "does_not"),
    [
        ("sm_80", [80, 86, 89], [75, 87, 90]),
        ("sm_87", [87], [89]),
        ("ptx_80", [80, 87, 90, 120], [75]),
        ("sm_90a", [90], [100]),
        ("ptx_90a", [90], [100]),
        ("sm_100f", [100, 103, 107], [110, 120]),
        ("ptx_120f", [120, 121], [130]),
    ],
)
def test_what_runs_where(code, runs, does_not):
    (parsed,) = capabilities.parse([code])
    assert [gpu for gpu in (*runs, *does_not) if compatibility.runs_on(parsed, gpu)] == runs
