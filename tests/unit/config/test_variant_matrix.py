"""A variant's matrix, its placeholders, and what selecting it means."""

import json
import tarfile

import jsonschema
import pytest
import yaml
from support.inprocess import InProcessProject
from support.project import PYPROJECT
from support.systems import compiling
from support.tools import REPOSITORY

from wheelkiln.config import load_project
from wheelkiln.pipeline.matrix import cells_of, narrowed

GPU = """\
pythons: ["3.11", "3.14t"]
variants:
  gpu:
    uses: [opt, cuda]
    matrix:
      torch.version: [2.9, 2.10]
      cuda:
        version:
          - 12.9
          - 13.0
    matrix_exclude:
      - {torch.version: 2.10, cuda.version: "12.9"}
    local_version: cu{cuda}torch{torch}
  cpu: {}
"""
MEMBERS = ["gpu-torch2.9-cuda12.9", "gpu-torch2.9-cuda13.0", "gpu-torch2.10-cuda13.0"]
PURE = """\
variants:
  all:
    matrix: {jax.version: [0.9.1, 0.10]}
    name_suffix: -jax{jax}
    local_version: "{jax}"
"""


def written(project, config):
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config})
    project.write({"src/demo/__init__.py": ""})
    return project


def explained(project, *arguments):
    return project.run("explain", "--json", *arguments).json["settings"]


def test_a_matrix_makes_ordinary_variants_and_explain_gives_each_values_line(project):
    loaded = load_project(written(project, GPU).root)
    assert list(loaded.variants) == [*MEMBERS, "cpu"]
    assert (loaded.variants_named("gpu"), loaded.variants_named("cpu")) == (MEMBERS, ["cpu"])
    found = explained(project, "--variant", MEMBERS[2])
    assert found["cuda.version"]["origins"] == ["wheelkiln.yaml:10"]
    assert found["local_version"] == {
        "value": "cu130torch2.10",
        "origins": ["wheelkiln.yaml:13"],
        "overridden": [],
    }


def test_the_schema_takes_a_matrix_and_refuses_an_unknown_setting_in_it():
    schema = json.loads((REPOSITORY / "docs/schema/wheelkiln.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(GPU), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(GPU.replace("torch.version: [", "torch.v: [")), schema)


@pytest.mark.parametrize(
    ("matrix", "ends"),
    [
        ("cuda.version: 13", ["cuda13"]),
        ("cpu: [AMD64, arm64]", ["cpux86_64", "cpuaarch64"]),
        ("cxx_standard: [17, gnu++20]", ["cxx17", "cxxgnu_20"]),
        ("abi3: [off, 3.12]", ["abi3none", "abi33.12"]),
        ("cuda.capabilities: [[sm_80, sm_86], 9.0]", ["cudasm_80_sm_86", "cudasm_90"]),
        ("cuda: {version: 13, runtime: [static, shared]}",
         ["cuda13-cudastatic", "cuda13-cudashared"]),
        ("defines: [{N: 1}, {N: 2}]", ["definesN_1", "definesN_2"]),
        ("copts: [[], [-O3, -g]]", ["coptsnone", "coptsO3_g"]),
        ("copts: [-g, -G]", ["copts1", "copts2"]),
        ("env: [{TOKEN: a}, {TOKEN: b}]", ["env1", "env2"]),
        ("torch.index: ['https://u:secret@example.org/']", ["torch1"]),
    ],
)  # fmt: skip
def test_names(project, matrix, ends):
    written(project, f"variants: {{v: {{matrix: {{{matrix}}}}}}}")
    assert list(load_project(project.root).variants) == [f"v-{end}" for end in ends]


def test_an_exclusion_may_name_part_of_a_combination_and_several_values(project):
    config = """
variants:
  v:
    matrix: {cuda.capabilities: [[sm_80, sm_86], sm_90], jobs: [1, 2, 3]}
    matrix_exclude: [{cuda.capabilities: [8.6, 8.0]}, {jobs: [1, 3]}]
"""
    assert list(load_project(written(project, config).root).variants) == ["v-cudasm_90-jobs2"]


def test_flags_beside_a_matrix_add_up_with_its_own(project):
    written(project, "variants: {v: {copts: [-g], matrix: {copts: [-O1, -O2]}}}")
    assert explained(project, "--variant=v-coptsO2")["copts"]["value"] == ["-g", "-O2"]


def many(key, count):
    return f"{key}: {list(range(1, count + 1))}"


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("[2.9, 2.10]", "[]", 6, "torch.version has no values"),
        ("[2.9, 2.10]", "[2.10, '2.10']", 6, "lists 2.10 twice"),
        ("[2.9, 2.10]", "2.9, 2.10", 6, "must be a version"),
        ("torch.version: [", "torch.verison: [", 6, "Did you mean torch.version?"),
        ("torch.version: [", "torch: [", 6, "Did you mean torch.version?"),
        ("uses: [opt, cuda]", "cuda.version: 13", 4, "in the matrix at wheelkiln.yaml:8"),
        ("torch.version: 2.10,", "torch.version: 2.1,", 12, "nothing: torch.version is never 2.1"),
        ("torch.version: 2.10,", "mode: dbg,", 12, "nothing: mode is not in the matrix"),
        ('2.10, cuda.version: "12.9"', "[2.9, 2.10]", 12, "leaves nothing of gpu"),
        ('torch.version: 2.10, cuda.version: "12.9"', "", 12, "names no setting"),
        ("cpu: {}", "cpu: {matrix_exclude: {mode: dbg}}", 14, "but no matrix"),
        ("cpu: {}", f"{MEMBERS[0]}: {{}}", 6, "as wheelkiln.yaml:14 does"),
        ("{cuda}", "{CUDA}", 13, "unknown placeholder {CUDA}.\n  Did you mean cuda?"),
        ("{cuda}", "{cuda", 13, "must be a version label"),
        ("cu{cuda}torch{torch}", "{cuda}", 13, "Quote text that starts with a placeholder"),
        ("{torch}", "{jax}", 13, "Set jax.version"),
        ("torch{torch}", "", 13, f"{MEMBERS[1]} and {MEMBERS[2]} would get one file name"),
        ("cpu: {}", "a: {local_version: a-01}\n  b: {local_version: +A.1}", 15, "one file name"),
        ("cpu: {}", f"a: {{matrix: {{{many('jobs', 498)}}}}}", 14, "1,002 cells"),
        pytest.param("cpu: {}", f"a: {{matrix: {{{many('jobs', 999)}, {many('copts', 999)},"
         f" {many('source_date_epoch', 999)}}}}}", 14, "997,002,999 cells", id="huge"),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_a_mistake_is_refused_with_its_line(project, old, new, line, said):
    assert old in GPU
    printed = written(project, GPU.replace(old, new)).run("matrix", status=2).stderr
    assert f"wheelkiln.yaml:{line}: " in printed
    assert said in printed


@pytest.mark.parametrize(
    ("setting", "label"), [("cuda.version=12.9", "cu129.12"), ("toolchain=cuda-13.0", "cu130.13")]
)
def test_a_plain_variant_takes_placeholders_from_any_layer(project, setting, label):
    written(project, "variants: {v: {local_version: 'cu{cuda}.{cuda_major}'}}")
    assert explained(project, "--variant=v", "--set", setting)["local_version"]["value"] == label
    assert "Set cuda.version" in project.run("explain", "--variant=v", status=2).stderr


def test_a_matrixs_name_selects_all_of_it_or_lists_it(project):
    written(project, GPU)
    several = project.run("explain", "--json", "--variant=gpu", "--variant=cpu", "--set=jobs=3")
    jobs = {name: e["settings"]["jobs"]["value"] for name, e in several.json["variants"].items()}
    assert jobs == dict.fromkeys([*MEMBERS, "cpu"], 3)
    cells = narrowed(cells_of(load_project(project.root)), "gpu", None)
    assert [cell.selection.name for cell in cells] == MEMBERS
    assert "Did you mean gpu?" in project.run("explain", "--variant=GPU", status=2).stderr


@compiling
def test_a_command_for_one_build_lists_a_matrixs_members(project):
    said = written(project, GPU).run("plan", "--json", "--variant=gpu", status=2).stderr
    assert ", ".join(MEMBERS) in said


def test_the_sdist_of_a_member_builds_that_member(project, tmp_path):
    sdists = written(project, PURE).run("sdist", "--variant=all").stdout.splitlines()
    with tarfile.open(sdists[1]) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (root,) = (tmp_path / "source").iterdir()
    assert root.name == "demo_jax0_10-1.0+0.10"
    for selection in ((), ("--variant=all",)):
        assert InProcessProject(root).wheel(*selection).name == f"{root.name}-py3-none-any.whl"


def test_commands_that_read_wheels_take_those_of_every_member(project):
    written(project, PURE)
    first = project.wheel("--variant=all-jax0.9.1")
    assert "--variant=all-jax0.10" in project.run("size", "--variant=all", status=2).stderr
    wheels = [str(first), str(project.wheel("--variant=all-jax0.10"))]
    for paths in ((), wheels):
        found = project.run("size", "--json", "--variant=all", *paths).json["wheels"]
        assert [wheel["path"] for wheel in found] == wheels
    assert (
        "is from none of" in project.run("size", "--variant=all", project.wheel(), status=2).stderr
    )
    assert wheels[1] in project.run("fit", "--variant=all", status=2).stderr
