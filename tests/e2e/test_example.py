"""The example's wheels and sdists, judged by cuobjdump, installer and a new environment."""

import json
import math
import tarfile
from array import array
from email.parser import BytesParser
from pathlib import Path
from zipfile import ZipFile

import pytest
from installer.sources import WheelFile
from support.commands import run
from support.project import Project
from support.tools import EXAMPLE, copy_example, gpu_targets, new_venv, readelf, require_nvcc

NAMES = {"cpu": "fastops", "cuda": "fastops-cuda"}
DEVICES = {"cpu": ["cpu"], "cuda": ["cpu", "cuda"]}

# Longer than the GPU's grid, and no multiple of its block size.
X = array("f", (math.sin(i) * 8 for i in range(70_001)))
Y = array("f", (math.cos(i) + i % 3 for i in range(70_001)))

COMPUTE = """
import array, json, pathlib, fastops
x, y = (array.array("f", pathlib.Path(name).read_bytes()) for name in "xy")
print(json.dumps({
    device: {
        "saxpy": list(fastops.saxpy(2.5, x, y, device=device)),
        "dot": fastops.dot(x, y, device=device),
        "softmax": list(fastops.softmax(x, device=device)),
    }
    for device in ("auto", *fastops.usable_devices())
}))
"""


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return Project(copy_example(tmp_path_factory.mktemp("example") / "fastops"))


@pytest.fixture(scope="module", params=NAMES)
def variant(request):
    if request.param == "cuda":
        require_nvcc()
    return request.param


@pytest.fixture(scope="module")
def wheel(example, variant):
    return example.wheel("--variant", variant)


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    return new_venv(tmp_path_factory.mktemp("installed") / "venv", wheel)


def extension_of(project: Project, wheel: Path) -> Path:
    (extension,) = project.unpack(wheel).glob("fastops/_core*.so")
    return extension


def metadata_of(wheel: Path) -> bytes:
    with ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return archive.read(name)


def unpacked_sdist(project: Project, directory: Path, *selection: str) -> Project:
    sdist = project.root / project.run("sdist", *selection).stdout.splitlines()[0]
    with tarfile.open(sdist) as archive:
        archive.extractall(directory, filter="data")
    (root,) = directory.iterdir()
    return Project(root)


def test_the_wheel_holds_exactly_the_requested_gpu_code(example, variant, wheel):
    extension = extension_of(example, wheel)
    if variant == "cuda":
        assert gpu_targets(extension) == {"sm_75", "sm_80", "sm_86", "sm_90", "ptx_90"}
    else:
        assert ".nv_fatbin" not in readelf(extension, "--sections")


def test_installer_validates_the_record(wheel):
    with WheelFile.open(wheel) as source:
        source.validate_record(validate_contents=True)
        assert {"METADATA", "WHEEL", "RECORD"} <= set(source.dist_info_filenames)


def test_each_variant_has_its_own_name_and_directory(example, variant, wheel):
    assert BytesParser().parsebytes(metadata_of(wheel))["Name"] == NAMES[variant]
    assert wheel.parent == example.root / "dist" / variant


def test_the_installed_wheel_computes_the_right_answers(python, tmp_path):
    (tmp_path / "x").write_bytes(X)
    (tmp_path / "y").write_bytes(Y)
    by_device = run(python, "-c", COMPUTE, cwd=tmp_path).json

    pairs = list(zip(X, Y, strict=True))
    total = math.fsum(map(math.exp, X))
    assert {"auto", "cpu"} <= set(by_device)
    for results in by_device.values():
        assert results["saxpy"] == pytest.approx([2.5 * x + y for x, y in pairs], rel=1e-6)
        assert results["dot"] == pytest.approx(math.fsum(x * y for x, y in pairs), abs=1e-6)
        assert results["softmax"] == pytest.approx([math.exp(x) / total for x in X], 1e-6, 0)


def test_without_a_gpu_it_falls_back_to_the_cpu_unless_told_not_to(python, variant):
    code = """
import fastops, json
print(json.dumps([fastops.compiled_devices(), fastops.usable_devices(), fastops.dot([2], [3])]))
try:
    fastops.dot([2], [3], device="cuda")
except RuntimeError as error:
    print(error)
"""
    printed = run(python, "-c", code, env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    facts, refusal = printed.splitlines()
    assert json.loads(facts) == [DEVICES[variant], ["cpu"], 6]
    assert refusal.startswith("CUDA is not usable: ")


@pytest.mark.parametrize(
    ("call", "printed"),
    [
        ("dot([], [])", "0.0"),
        ("softmax([])", "array('f')"),
        ("dot(array('d', [1, 2]), range(2))", "2.0"),
        ("dot(memoryview(array('f', [1, 9, 2]))[::2], [1, 1])", "3.0"),
        ("saxpy(1, [1, 2], [1])", "the lengths differ: 2 and 1"),
        ("dot([1], [1], device='gpu')", "device must be 'auto', 'cpu' or 'cuda', not 'gpu'"),
        ("softmax(memoryview(bytes(16)).cast('f', (2, 2)))", "expected a vector, not 2 dimensions"),
    ],
)
def test_odd_arguments(python, call, printed):
    imports = "from array import array; from fastops import *"
    code = f"{imports}\ntry: print({call})\nexcept ValueError as error: print(error)"
    assert run(python, "-c", code).stdout.strip() == printed


def test_the_readme_shows_what_the_package_does(python):
    report = run(python, "-m", "doctest", "-v", EXAMPLE / "README.md").stdout
    assert "4 passed" in report


def test_the_sdist_builds_every_variant_on_its_own(example, variant, tmp_path):
    source = unpacked_sdist(example, tmp_path / "sdist")
    assert not (source.root / "build").exists()
    built = source.wheel("--variant", variant, "--set", "cuda.capabilities=sm_80")

    code = "import fastops; print(*fastops.compiled_devices(), fastops.dot([2], [3]))"
    assert source.python(built, code).split() == [*DEVICES[variant], "6.0"]


def test_a_renamed_variants_sdist_selects_that_variant(example, tmp_path):
    require_nvcc()
    source = unpacked_sdist(example, tmp_path / "sdist", "--variant", "cuda")
    built = source.wheel("--set", "cuda.capabilities=ptx_80")

    assert source.root.name == "fastops_cuda-0.1.0"
    assert built.name.startswith("fastops_cuda-0.1.0-")
    # With the config with_tensorrt, a wheel from this sdist would require more.
    stated = (source.root / "PKG-INFO").read_bytes().replace(b"Dynamic: Requires-Dist\n", b"")
    assert metadata_of(built) == stated
    assert gpu_targets(extension_of(source, built)) == {"ptx_80"}


def test_the_committed_zenodo_file_is_current(example):
    example.run("zenodo", "write", "--check")
    assert json.loads((example.root / ".zenodo.json").read_text())["upload_type"] == "software"
