"""nvJitLink agrees with `gpus`, and takes the containers that wheelkiln has edited or moved."""

import functools
import tempfile
from pathlib import Path

import pytest
from support.inprocess import InProcessProject
from support.joined import from_directory, make_torches, write_project
from support.kernels import cuda_project
from support.nvidia import assert_nvjitlink_agrees, containers_in, gains_from_zstd, link, samples_of
from support.reports import report
from support.splitting import split
from support.tools import TOOLCHAINS, require_nvcc, with_toolchain
from support.wheels import make_wheel, patched

pytestmark = pytest.mark.in_process

CODES = "--set=cuda.capabilities=sm_75,sm_80,compute_90"
# Between them, these choose each of those images.
GPUS = ("7.5", "8.7", "9.0", "12.0")
BUILDS = {
    "nvcc": [],
    "clang": ["--set=cuda.compiler=clang"],
    "separable": ["--set=cuda.separable=true"],
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Gives the wheel of one of BUILDS. CUDA 12.9 uses no zstd by itself."""

    @functools.cache
    def build(kind):
        project = cuda_project(InProcessProject(tmp_path_factory.mktemp(kind) / "project"))
        project.write({"csrc/kernel.cu": gains_from_zstd("k") + "int from_cuda() { return 1; }"})
        options = (CODES, "--set=toolchain=cuda-12.9", *BUILDS[kind])
        return project.wheel(*options, env=with_toolchain("cuda-12.9"))

    return build


@functools.cache
def linked(gpu, *wheels):
    """What nvJitLink makes of each container, in an order that moving them does not change."""
    return sorted(link(container, gpu) for container in containers_in(*wheels))


def edited(project, wheel, *options):
    """The wheel as `shrink` leaves it, which must have other containers."""
    directory = tempfile.mkdtemp(dir=project.root)
    smaller = Path(project.run("shrink", wheel, "-o", directory, "--json", *options).json["path"])
    assert containers_in(smaller) != containers_in(wheel)
    return smaller


def moved(project, wheel):
    """The wheel and the parts that `split` makes of it, which must have containers."""
    main, *parts = split(project, wheel, project.root / "split", wheel.stat().st_size - 1000)
    assert containers_in(*parts)
    return main, *parts


@pytest.mark.parametrize("toolkit", ["12.9", "13.0"])
def test_every_target_on_every_gpu(project, toolkit, tmp_path):
    with_toolchain(f"cuda-{toolkit}")
    samples = samples_of(toolkit, TOOLCHAINS / f"cuda-{toolkit}", tmp_path)
    assert {"sm_75", "sm_90a", "ptx_120f"} <= {sample.target for sample in samples}
    assert_nvjitlink_agrees(project, samples)


@pytest.mark.parametrize("kind", BUILDS)
def test_machine_code_is_chosen_before_ptx(project, built, kind):
    (verdicts,) = report(project, built(kind), command="gpus")["libraries"].values()
    assert [verdicts[gpu] for gpu in GPUS] == ["native", "native", "native", "jit"]
    for gpu in GPUS:
        found = [result.verdict for result in linked(gpu, built(kind))]
        if (kind, gpu) == ("separable", "12.0"):  # Device-linked code has PTX only in its parts.
            found.remove("none")
        assert found == [verdicts[gpu]] * len(found) != []


@pytest.mark.parametrize("kind", BUILDS)
@pytest.mark.parametrize(
    ("options", "lost"),
    [
        ("--recompress", []),
        ("--drop=7.5", ["7.5"]),
        ("--keep=9.0 --recompress", ["7.5", "8.7", "12.0"]),
    ],
)
def test_shrunk_containers_link_to_the_same_code(project, built, kind, options, lost):
    wheel = built(kind)
    smaller = edited(project, wheel, *options.split())

    (verdicts,) = report(project, smaller, command="gpus")["libraries"].values()
    assert [gpu for gpu in GPUS if verdicts[gpu] == "none"] == lost
    for gpu in GPUS:
        before = linked(gpu, wheel)
        assert linked(gpu, smaller) == ([("none", b"")] * len(before) if gpu in lost else before)


def test_a_shrunk_loose_file_links(project, built, tmp_path):
    (container,) = containers_in(built("nvcc"))
    smaller = edited(project, make_wheel(tmp_path, {"k.fatbin": container}), "--drop=7.5")
    whole_file = (project.unpack(smaller) / "k.fatbin").read_bytes()
    assert [link(whole_file, gpu).verdict for gpu in GPUS] == ["none", "native", "native", "jit"]


@pytest.mark.parametrize("kind", BUILDS)
def test_split_containers_link_to_the_same_code(project, built, kind):
    files = moved(project, built(kind))
    for gpu in GPUS:
        assert linked(gpu, *files) == linked(gpu, built(kind))


def test_containers_of_one_wheel_link_also_when_it_is_shrunk_or_split(project, tmp_path):
    require_nvcc()
    other = "#include <standin.h>\n__global__ void other(int* x) { *x = MINOR; }"
    write_project(project).write({"other.cu": other + gains_from_zstd("large")})
    options = ("--variant=all", "--set=cuda.capabilities=sm_80")
    wheel = project.wheel(*options, env=from_directory(make_torches(tmp_path)))

    for files in ([wheel], [edited(project, wheel, "--recompress")], moved(project, wheel)):
        libraries = report(project, files[0], command="gpus")["libraries"]
        for gpu, verdict in (("8.0", "native"), ("9.0", "none")):
            assert [verdicts[gpu] for verdicts in libraries.values()] == [verdict] * 2
            # Two builds of two sources each have one container in common.
            assert [result.verdict for result in linked(gpu, *files)] == [verdict] * 3


def test_the_judge_refuses_a_badly_edited_container(project, built):
    (container,) = containers_in(edited(project, built("nvcc"), "--keep=8.0", "--recompress"))
    image = 16
    payload = image + int.from_bytes(container[image + 4 : image + 8], "little")
    damages = {
        "compressed size": patched(container, image + 16, (40).to_bytes(4, "little")),
        "codec": patched(container, image + 41, b"\0"),
        "frame": patched(container, payload, bytes(4)),
    }
    assert link(container, "8.0").verdict == "native"
    assert [name for name, each in damages.items() if link(each, "8.0").verdict != "none"] == []
