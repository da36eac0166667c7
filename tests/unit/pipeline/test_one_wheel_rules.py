"""What one_wheel refuses before any build, and what the joined wheel requires and is tagged."""

import json

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from support.project import PYPROJECT

from wheelkiln.config.layers import Layer
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline.onewheel import agreement, metadata
from wheelkiln.rewrite.builds.binding import PlainBuild
from wheelkiln.wheel import tags
from wheelkiln.wheel.builds import TENSORFLOW, TORCH, Build, Release
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName

pytestmark = pytest.mark.in_process

TWO = 'matrix: {torch.version: ["2.12", "2.13"]}'


def declare(project, *lines, deps="torch"):
    """The first of the lines is line 5."""
    head = f"extensions: {{demo._core: {{sources: [a.cpp], deps: [{deps}]}}}}\nvariants:\n  gpu:\n"
    body = "".join(f"    {line}\n" for line in ("one_wheel: true", *lines))
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": head + body})
    return project


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        ([], 4, "one_wheel, but no matrix"),
        (["matrix:", "  torch.version: ['2.13']", "  mode: [opt, dbg]"], 7, "mode cannot be told"),
        (["matrix: {jax.version: ['0.8', '0.9']}"], 5, "jax.version cannot be told"),
        (["matrix: {torch.version: ['2.13.0', '2.13.1']}"], 5, "cannot be told apart"),
        (["uses: [cuda]", "matrix: {cuda.version: ['12.8', '12.9']}"], 6, "cannot be told apart"),
        (["matrix: {cuda.version: ['12.9', '13.0']}"], 5, "CUDA is off in both"),
        (["matrix: {torch.version: ['2.13', '2.15.0.dev20270101']}"], 5, "nightly"),
        (["matrix: {torch.version: ['2.13', '3.0']}"], 5, "another major version"),
        (["matrix: {torch.version: ['2.13', '']}"], 5, "needs a value"),
        (["matrix: {tensorflow.version: ['2.20', '2.21']}"], 5, "no binary of this project"),
        ([TWO, "local_version: 'torch{torch}'"], 6, "has {torch}"),
        ([TWO, "name_suffix: '-torch{torch}'"], 6, "has {torch}"),
        ([TWO, "framework_guard: false"], 6, "framework_guard is off"),
        ([TWO, "torch.stable: '2.10'"], 6, "one build is enough"),
    ],
)
def test_refused_with_its_line(project, lines, line, words):
    said = declare(project, *lines).run("matrix", status=2).stderr
    assert f"wheelkiln.yaml:{line}: " in said and words in said


def test_only_torch_tells_cuda(project):
    matrix = "matrix: {tensorflow.version: ['2.21'], cuda.enable: [on, off]}"
    said = declare(project, matrix, deps="tensorflow").run("matrix", status=2).stderr
    assert "wheelkiln.yaml:5: " in said and "the user's torch" in said


def test_an_axis_can_be_overridden_only_for_one_build(project):
    declare(project, TWO)
    said = project.run("explain", "--variant=gpu", "--set=torch.version=2.9", status=2).stderr
    assert "--set: this overrides torch.version" in said and "gpu-torch2.12" in said
    project.run("explain", "--variant=gpu-torch2.12", "--set=torch.version=2.9")


def test_it_is_one_variant_with_a_build_for_each_combination(project):
    matrix = "matrix: {torch.version: ['2.12', '2.13'], cuda.enable: [on, off]}"
    declare(project, matrix, "matrix_exclude: [{torch.version: '2.12', cuda.enable: off}]")
    jobs = json.loads(project.run("matrix", "--by-variant").stdout)["include"]
    assert [job["variant"] for job in jobs] == ["gpu"]
    names = ["gpu-torch2.12-cudaon", "gpu-torch2.13-cudaon", "gpu-torch2.13-cudaoff"]
    (variant,) = json.loads(project.run("configs", "--json").stdout)["variants"]
    assert variant["builds"] == names
    explained = json.loads(project.run("explain", "--variant=gpu", "--json").stdout)["variants"]
    versions = [explained[name]["settings"]["torch.version"]["value"] for name in names]
    assert versions == ["2.12", "2.13", "2.13"]


def plain(version, *requires, framework=TORCH, cuda="", tag="cp312-cp312-linux_x86_64", files=None):
    text = "Name: demo\nVersion: 1.0\n" + "".join(f"Requires-Dist: {each}\n" for each in requires)
    members = {
        "demo-1.0.dist-info/METADATA": text.encode(),
        "demo-1.0.dist-info/WHEEL": f"Wheel-Version: 1.0\nTag: {tag}\n\n".encode(),
        **(files or {}),
    }
    wheel = Wheel(WheelName("demo", Version("1.0"), tags.parse(tag)), "demo-1.0.dist-info", members)
    return PlainBuild(wheel, Build((Release(framework, version, cuda),), cuda))


def unified(*plains):
    return metadata.unify(dict(zip("abc", plains, strict=False)), at=None)


def required(*plains):
    return set(map(Requirement, unified(*plains)["a"].wheel.metadata.get_all("Requires-Dist")))


def test_the_range_has_exactly_the_releases():
    (torch,) = required(*(plain(f"2.{n}.1", f"torch==2.{n}.*") for n in (13, 9, 11)))
    allowed = [n for n in range(20) if torch.specifier.contains(f"2.{n}.3+cu130")]
    assert allowed == [9, 11, 13]
    assert not torch.specifier.contains("2.14.0.dev1", prereleases=True)


def test_tensorflow_keeps_its_names_and_extras():
    def requires(specifier):
        return [
            f"tensorflow-cpu{specifier}; extra == 'cpu'",
            f"tensorflow{specifier}; extra == 'gpu'",
        ]

    plains = [plain(f"2.{n}.0", *requires(f"==2.{n}.*"), framework=TENSORFLOW) for n in (20, 21)]
    assert required(*plains) == set(map(Requirement, requires(">=2.20,<2.22")))


def test_nvidias_wheels_are_left_to_a_torch_that_brings_them():
    old = plain("2.9.0", "torch==2.9.*", "numpy", "nvidia-cublas-cu12>=12,<13", cuda="12")
    new = plain("2.10.0", "torch==2.10.*", "numpy", "nvidia-cublas>=13,<14", cuda="13")
    assert required(old, new) == {Requirement("numpy"), Requirement("torch>=2.9,<2.11")}

    for_cpu_torch = new._replace(build=Build((Release(TORCH, "2.10.0"),), "13"))
    with pytest.raises(ConfigError, match="b requires nvidia-cublas"):
        required(old, for_cpu_torch)


@pytest.mark.parametrize("other", ["nvidia-npp>=13", "triton", "torch==2.10.1"])
def test_any_other_difference_is_refused(other):
    with pytest.raises(ConfigError, match=f"b requires {other}, unlike a"):
        required(plain("2.9.0", "torch==2.9.*"), plain("2.10.1", "torch==2.10.*", other, cuda="13"))


@pytest.mark.parametrize(
    ("lax", "strict"),
    [
        ("manylinux_2_5_x86_64.manylinux_2_34_x86_64", "manylinux_2_28_x86_64"),
        ("manylinux1_x86_64", "manylinux2014_x86_64.manylinux_2_17_x86_64"),
        ("manylinux_2_34_x86_64", "linux_x86_64"),
    ],
)
def test_the_strictest_platform_is_in_the_name_and_in_the_wheel_file(lax, strict):
    plains = [plain("2.9.0", tag=f"py3-none-{lax}"), plain("2.10.0", tag=f"cp311-abi3-{strict}")]
    for order in (plains, plains[::-1]):
        wheel = unified(*order)["a"].wheel
        assert str(wheel.name) == f"demo-1.0-cp311-abi3-{strict}.whl"
        lines = wheel.members["demo-1.0.dist-info/WHEEL"].decode().splitlines()
        assert lines[1:] == [f"Tag: cp311-abi3-{each}" for each in strict.split(".")]


def test_files_that_are_no_libraries_must_be_the_same():
    one = plain("2.9.0", files={"demo/same.py": b"", "demo/a.py": b"1", "demo/k.ptx": b""})
    other = plain("2.10.0", files={"demo/same.py": b"", "demo/a.py": b"2"})
    with pytest.raises(ConfigError) as raised:
        agreement.require_same_files(Layer(), unified(one, other))
    assert [problem.message.partition(", and")[0] for problem in raised.value.problems] == [
        "demo/a.py differs between a and b",
        "demo/k.ptx is in a, but not in b",
    ]
