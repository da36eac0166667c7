"""NVIDIA's nvJitLink, which chooses and expands a container's image with no GPU."""

import ctypes
import functools
import random
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

from support.commands import run
from support.reports import report
from support.tools import TEST_TOOLS, TOOLCHAINS, require
from support.wheels import make_wheel

# The newer one knows no GPU before 7.5. scripts/install_test_tools.py names the same releases.
_OLD_RELEASE, _NEW_RELEASE = "12.9.86", "13.5.79"
_INPUT_FATBIN = 4
_CONTAINER_START = re.compile(re.escape(b"\x50\xed\x55\xba\1\0\x10\0"))

# Every GPU that either release knows. `gpus` lists 8.8 only if asked.
GPUS = (
    *("5.0", "5.2", "5.3", "6.0", "6.1", "6.2", "7.0", "7.2", "7.5", "8.0", "8.6", "8.7", "8.8"),
    *("8.9", "9.0", "10.0", "10.3", "10.7", "11.0", "12.0", "12.1"),
)


def number_of(gpu_or_target: str) -> int:
    """86 for 8.6, and 100 for sm_100f."""
    return int(re.sub(r"\D", "", gpu_or_target))


class Linked(NamedTuple):
    """What nvJitLink made of a container for one GPU."""

    verdict: str
    cubin: bytes = b""  # It has kernels only if they were relocatable or PTX.


@functools.cache
def _library(release: str) -> ctypes.CDLL:
    prefix = TOOLCHAINS / f"test-tools-nvjitlink-{release}"
    require((prefix / ".complete").exists(), TEST_TOOLS)
    (path,) = prefix.rglob("libnvJitLink.so.*")
    return ctypes.CDLL(str(path))


def link(container: bytes, gpu: str) -> Linked:
    """The best that nvJitLink does. It takes code with the suffix `a` only if it is asked for."""
    number = number_of(gpu)
    library = _library(_OLD_RELEASE if number < 75 else _NEW_RELEASE)
    suffixes = ("", "a") if number >= 90 else ("",)
    results = [_link(library, container, f"sm_{number}{suffix}") for suffix in suffixes]
    return min(results, key=lambda result: ("native", "jit", "none").index(result.verdict))


def _link(library: ctypes.CDLL, container: bytes, architecture: str) -> Linked:
    handle = ctypes.c_void_p()
    options = (ctypes.c_char_p * 3)(f"-arch={architecture}".encode(), b"-Xptxas=-v", b"-no-cache")
    status = library.nvJitLinkCreate(ctypes.byref(handle), len(options), options)
    assert status == 0, f"nvJitLink does not know {architecture}"
    try:
        size = ctypes.c_size_t(len(container))
        status = library.nvJitLinkAddData(handle, _INPUT_FATBIN, container, size, b"container")
        if status or library.nvJitLinkComplete(handle):
            return Linked("none")
        has_compiled = b"ptxas info" in _output(library, handle, "InfoLog")
        return Linked("jit" if has_compiled else "native", _output(library, handle, "LinkedCubin"))
    finally:
        library.nvJitLinkDestroy(ctypes.byref(handle))


def _output(library: ctypes.CDLL, handle: ctypes.c_void_p, name: str) -> bytes:
    size = ctypes.c_size_t()
    assert library[f"nvJitLinkGet{name}Size"](handle, ctypes.byref(size)) == 0
    buffer = ctypes.create_string_buffer(size.value + 1)
    assert library[f"nvJitLinkGet{name}"](handle, buffer) == 0
    return buffer.raw[: size.value]


def containers_in(*wheels: Path) -> list[bytes]:
    """Every container in any member, found without wheelkiln's reader."""
    found = []
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            for content in map(archive.read, archive.namelist()):
                for match in _CONTAINER_START.finditer(content):
                    size = int.from_bytes(content[match.end() : match.end() + 8], "little")
                    found.append(content[match.start() : match.end() + 8 + size])
    return found


class Sample(NamedTuple):
    """A container with one image of an empty kernel."""

    toolkit: str  # such as 12.9
    target: str  # such as sm_90a or ptx_80
    ptx: str  # what it was compiled from
    container: bytes

    @property
    def name(self) -> str:
        return f"{self.toolkit}-{self.target}.fatbin"


def samples_of(toolkit: str, root: Path, directory: Path) -> list[Sample]:
    """Machine code and PTX for each target of the nvcc in `root`.

    nvcc starts from its own PTX, which saves it reading CUDA's headers each time.
    """
    (directory / "k.cu").write_text('extern "C" __global__ void probe() {}\n')
    ptx = run(root / "bin/nvcc", "-ptx", "k.cu", "-o", "-", cwd=directory).stdout
    samples = []
    for name in sorted(set(re.findall(r"'sm_(\w+)'", run(root / "bin/ptxas", "--help").stdout))):
        text = re.sub(r"\.target \w+", f".target sm_{name}", ptx)
        for target in (f"sm_{name}", f"ptx_{name}"):
            samples.append(Sample(toolkit, target, text, pack(root, text, target, directory)))
    return samples


def pack(root: Path, ptx: str, target: str, directory: Path) -> bytes:
    """The container that the nvcc in `root` makes of some PTX."""
    (directory / "k.ptx").write_text(ptx)
    code = target.replace("ptx", "compute")
    gencode = f"-gencode=arch=compute_{target.partition('_')[2]},code={code}"
    run(root / "bin/nvcc", "-fatbin", gencode, "k.ptx", "-o", "k.fatbin", cwd=directory)
    return (directory / "k.fatbin").read_bytes()


def verdicts_on(project, samples: list[Sample], *options: str) -> dict[str, dict[str, str]]:
    """What `gpus` says of each sample by its name, for each GPU."""
    members = {sample.name: sample.container for sample in samples}
    wheel = make_wheel(project.root, members)
    # Not every sample runs on 8.8, so the requirement fails.
    return report(project, wheel, "--require=8.8", *options, command="gpus", status=1)["libraries"]


def is_exception(sample: Sample, gpu: str) -> bool:
    """Whether `gpus` says native where nvJitLink finds no image.

    docs/reference/capabilities.md has the same list.
    """
    # NVIDIA's TensorRT-LLM runs Rubin on sm_100f (its pull requests 17336 and 18369), and
    # torch 2.14's DEVICE_REQUIREMENT lets sm_100 and sm_103 run on any later 10.x.
    if gpu == "10.7":
        return sample.target in ("sm_100", "sm_100f", "sm_103", "sm_103f")
    # The linkers of drivers 575, 590 and 595 choose these: see conformance/test_nvidia.py.
    if sample.toolkit == "12.9" and gpu == "10.3":
        return sample.target in ("sm_100", "sm_100f")
    if sample.toolkit == "12.9" and gpu == "12.1":
        return sample.target in ("sm_120", "sm_120f")
    return False


def assert_nvjitlink_agrees(project, samples: list[Sample]) -> None:
    """Each pair of a sample and a GPU agrees, and each exception really is one."""
    verdicts = verdicts_on(project, samples)
    differences, exceptions = {}, {}
    for sample in samples:
        assert set(verdicts[sample.name]) == {"3.5", "3.7", *GPUS}
        for gpu in GPUS:
            ours, theirs = verdicts[sample.name][gpu], link(sample.container, gpu).verdict
            if ours != theirs:
                differences[sample.name, gpu] = ours, theirs
            if is_exception(sample, gpu):
                exceptions[sample.name, gpu] = "native", "none"
    assert differences == exceptions


def gains_from_zstd(kernel: str) -> str:
    """A kernel whose data repeats further apart than deflate looks, so that `shrink` keeps zstd."""
    dice = random.Random(kernel)
    numbers = ",".join(f"{dice.getrandbits(64)}ull" for _ in range(1000))
    return f"""
        struct Table_{kernel} {{ unsigned long long first[1000], gap[4200], again[1000]; }};
        __device__ Table_{kernel} table_{kernel} = {{{{{numbers}}}, {{}}, {{{numbers}}}}};
        __global__ void {kernel}(int* x) {{ *x = table_{kernel}.first[*x]; }}
    """
