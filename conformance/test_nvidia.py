"""Real drivers agree with `gpus --driver`, and nvJitLink with `gpus` on the newest toolkit's code.

No GPU is needed. The drivers' libraries come from conda-forge's cuda-compat-impl.
"""

import ctypes
import functools
import re
import sys

import pytest
from support.commands import run
from support.inprocess import InProcessProject
from support.nvidia import (
    GPUS,
    Sample,
    assert_nvjitlink_agrees,
    containers_in,
    gains_from_zstd,
    number_of,
    pack,
    samples_of,
    verdicts_on,
)
from support.reports import report
from support.tools import install_into
from support.wheels import make_wheel

from wheelkiln.toolchain.install import provision, recipes

DRIVERS = (575, 590, 595)
NEWEST = "13.5"
TOOLKITS = ("12.9", "13.0", NEWEST)
# Every version of PTX that can be for 7.5, up to that of CUDA 13.5.
PTX_VERSIONS = [
    *("6.3", "6.4", "6.5"),
    *(f"{major}.{minor}" for major, count in ((7, 9), (8, 9), (9, 6)) for minor in range(count)),
]
NO_IMAGE = 2  # from nvLinkerAddFatbin
INSUFFICIENT_DRIVER = 35  # from CUDA's runtime
FIRST_CALL = """
extern "C" int first_call() { int count; return cudaGetDeviceCount(&count); }
extern "C" int driver_version() { int version; cudaDriverGetVersion(&version); return version; }
"""


@pytest.fixture
def project(tmp_path):
    return InProcessProject(tmp_path / "project")


@functools.cache
def toolkit_root(toolkit):
    if toolkit != NEWEST:
        recipe = recipes.recipe(f"cuda-{toolkit}")
        provision.install(recipe)
        return recipe.prefix
    prefix = recipes.Recipe(f"test-tools-nvcc-{NEWEST}", "", []).prefix
    if not recipes.marker(prefix).exists():
        install_into(prefix, f"cuda-toolkit[nvcc,cudart,cccl]=={NEWEST}.1")
        recipes.marker(prefix).touch()
    return prefix / "nvidia/cu13"


@functools.cache
def driver_directory(driver):
    recipe = recipes.Recipe(f"driver-{driver}", "", [f"cuda-compat-impl {driver}.*"])
    provision.install(recipe)
    return recipe.prefix / "cuda-compat"


@functools.cache
def jit_library(driver):
    (path,) = driver_directory(driver).glob(f"libnvidia-ptxjitcompiler.so.{driver}.*")
    return ctypes.CDLL(str(path))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    return [each for name in TOOLKITS for each in samples_of(name, toolkit_root(name), directory)]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """By toolkit, a library with its static runtime, and with relocatable code for 8.0."""
    directory = tmp_path_factory.mktemp("libraries")
    (directory / "k.cu").write_text(gains_from_zstd("k") + FIRST_CALL)
    flags = ("-gencode=arch=compute_80,code=sm_80", "-rdc=true", "-Xcompiler=-fPIC", "-shared")
    paths = {toolkit: directory / f"lib{toolkit}.so" for toolkit in TOOLKITS}
    for toolkit, path in paths.items():
        root = toolkit_root(toolkit)
        run(root / "bin/nvcc", *flags, f"-L{root}/lib", "k.cu", "-o", path, cwd=directory)
    return paths


def architectures_of(gpu, driver):
    """The names under which a driver compiles for a GPU. Thor is 10.1 before CUDA 13."""
    number = 101 if gpu == "11.0" and driver < 580 else number_of(gpu)
    return [f"sm_{number}", f"sm_{number}a"] if number >= 90 else [f"sm_{number}"]


def compiles(driver, ptx, architecture):
    """Whether a driver's JIT makes machine code of some PTX."""
    library, handle, text = jit_library(driver), ctypes.c_void_p(), ptx.encode()
    assert library.nvPTXCompilerCreate(ctypes.byref(handle), ctypes.c_size_t(len(text)), text) == 0
    options = (ctypes.c_char_p * 1)(f"--gpu-name={architecture}".encode())
    status = library.nvPTXCompilerCompile(handle, len(options), options)
    library.nvPTXCompilerDestroy(ctypes.byref(handle))
    return status == 0


def add_to_linker(driver, container, architecture):
    """The status with which a driver's linker takes a container, or None if it lacks that GPU.

    NVIDIA does not document these functions. They take what their twins in nvJitLink do. The
    linker links only relocatable code for the very GPU, but its status tells if an image fits.
    """
    library, handle = jit_library(driver), ctypes.c_void_p()
    options = (ctypes.c_char_p * 1)(f"-arch={architecture}".encode())
    if library.nvLinkerCreate(ctypes.byref(handle), len(options), options):
        return None
    return library.nvLinkerAddFatbin(handle, container, ctypes.c_size_t(len(container)), b"k")


def disagreements(project, samples, driver, runs):
    """The pairs of a sample and a GPU on which `runs` and `gpus --driver` differ."""
    verdicts = verdicts_on(project, samples, f"--driver={driver}")
    found, answers = [], set()
    for sample in samples:
        for gpu in GPUS:
            theirs = any(runs(sample, each) for each in architectures_of(gpu, driver))
            answers.add(theirs)
            if theirs != (verdicts[sample.name][gpu] != "none"):
                found.append(f"{sample.name} is {verdicts[sample.name][gpu]} on {gpu}")
    assert answers == {True, False}
    return found


def test_nvjitlink_agrees_on_every_target_of_the_newest_toolkit(project, samples):
    newest = [sample for sample in samples if sample.toolkit == NEWEST]
    assert "sm_107f" in {sample.target for sample in newest}
    assert_nvjitlink_agrees(project, newest)


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_jit_agrees_on_every_target(project, samples, driver):
    def runs(sample, architecture):
        return compiles(driver, sample.ptx, architecture)

    ptx = [sample for sample in samples if sample.target.startswith("ptx")]
    assert disagreements(project, ptx, driver, runs) == []


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_jit_agrees_on_every_version_of_ptx(project, samples, driver, tmp_path):
    def runs(sample, architecture):
        return compiles(driver, sample.ptx, architecture)

    (newest,) = (each for each in samples if (each.toolkit, each.target) == (NEWEST, "ptx_75"))
    versions = []
    for version in PTX_VERSIONS:
        ptx = re.sub(r"\.version \S+", f".version {version}", newest.ptx)
        container = pack(toolkit_root(NEWEST), ptx, "ptx_75", tmp_path)
        versions.append(Sample(f"isa-{version}", "ptx_75", ptx, container))
    assert versions[-1].ptx == newest.ptx
    assert disagreements(project, versions, driver, runs) == []


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_linker_chooses_the_machine_code_that_gpus_counts(project, samples, driver):
    def runs(sample, architecture):
        return add_to_linker(driver, sample.container, architecture) not in (None, NO_IMAGE)

    # It never chooses sm_90a, even for sm_90a, so it is no judge of that suffix. Nor does it mind
    # the toolkit, which libcuda judges below.
    judged = [
        sample
        for sample in samples
        if re.fullmatch(r"sm_\d+f?", sample.target) and (driver >= 580 or sample.toolkit == "12.9")
    ]
    assert disagreements(project, judged, driver, runs) == []


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("toolkit", TOOLKITS)
def test_libcuda_refuses_the_toolkits_that_gpus_does(project, libraries, toolkit, driver):
    code = (
        f"import ctypes; library = ctypes.CDLL({str(libraries[toolkit])!r});"
        " print(library.first_call(), library.driver_version())"
    )
    printed = run(sys.executable, "-c", code, env={"LD_LIBRARY_PATH": driver_directory(driver)})
    status, version = map(int, printed.stdout.split())
    wheel = make_wheel(project.root, {"libk.so": libraries[toolkit].read_bytes()})
    found = report(project, wheel, f"--driver={driver}", command="gpus")

    # With no libcuda at all, the runtime would give the same status.
    assert version == {575: 12090, 590: 13010, 595: 13020}[driver]
    expected = "none" if status == INSUFFICIENT_DRIVER else "native"
    assert found["libraries"]["libk.so"]["8.0"] == expected
    assert (found["oldest_driver"] > driver) == (status == INSUFFICIENT_DRIVER)


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_linker_takes_what_shrink_has_stored_with_zstd(project, libraries, driver):
    wheel = make_wheel(project.root, {"libk.so": libraries["12.9"].read_bytes()})
    project.run("shrink", wheel, "-o", "out", "--recompress")
    old, new = containers_in(wheel), containers_in(project.root / "out" / wheel.name)

    taken = [each for each in new if add_to_linker(driver, each, "sm_80") == 0]
    assert len(taken) == [add_to_linker(driver, each, "sm_80") for each in old].count(0)
    assert set(taken) - set(old)
