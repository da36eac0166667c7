"""Which wheels the kit holds, and how each is made."""

from typing import NamedTuple


class Build(NamedTuple):
    """A variant of a file in projects/."""

    project: str
    variant: str


class Shrink(NamedTuple):
    """A run of `shrink`, and the steps that must save bytes in it."""

    options: tuple[str, ...]
    steps: tuple[str, ...]


class Split(NamedTuple):
    """A run of `split`, and a pattern that some member of every part must match."""

    share: float  # the limit, as a share of the wheel's size
    moved: str


class Recipe(NamedTuple):
    """How one case is made."""

    name: str
    about: str
    build: Build
    shrink: Shrink | None = None
    split: Split | None = None
    standin: str = ""  # the release of the stand-in for torch that is installed beside it


NVCC = Build("plain", "nvcc")
NVCC_12 = Build("plain", "nvcc12")
CLANG = Build("plain", "clang")
RDC = Build("plain", "rdc")
STANDINS = Build("standins", "standins")
TORCH = Build("torch", "torch")
STANDIN_RELEASES = ("1.88", "1.89")

_RECOMPRESS = Shrink(("--recompress",), ("recompress",))
_DROP_AND_RECOMPRESS = Shrink(("--drop=sm_80", "--recompress"), ("drop", "recompress"))
_CONTAINERS = "*.gpu"

RECIPES = (
    Recipe("nvcc", "nvcc of CUDA 13", NVCC),
    Recipe("nvcc-12", "nvcc of CUDA 12", NVCC_12),
    Recipe("clang", "clang with CUDA 13", CLANG),
    Recipe("clang-12", "clang with CUDA 12", Build("plain", "clang12")),
    Recipe("ptx", "PTX alone, from nvcc", Build("plain", "ptx")),
    Recipe("ptx-clang", "clang's sm_75 and its PTX", Build("plain", "clang-ptx")),
    Recipe("older", "sm_80 alone", Build("plain", "older")),
    Recipe("newer", "sm_120 and its PTX alone", Build("plain", "newer")),
    Recipe("specific", "sm_90a and sm_100f, compressed by nvcc", Build("plain", "specific")),
    Recipe("partial", "one unit of three has sm_75 alone", Build("partial", "partial")),
    Recipe("rdc", "device-linked code", RDC),
    Recipe("rdc-relinked", "device-linked for sm_75, with PTX", Build("plain", "rdc-older")),
    Recipe("shrink", "stripped and deflated", NVCC, Shrink((), ("strip", "deflate"))),
    Recipe(
        "shrink-drop",
        "the first images of each container are dropped",
        NVCC,
        Shrink(("--drop=sm_75,sm_80",), ("drop",)),
    ),
    Recipe("shrink-to-ptx", "sm_90 is dropped", NVCC, Shrink(("--drop=sm_90",), ("drop",))),
    Recipe("shrink-keep", "only sm_75 is kept", NVCC, Shrink(("--keep=7.5",), ("drop",))),
    Recipe("shrink-zstd", "recompressed", NVCC, _RECOMPRESS),
    Recipe(
        "shrink-zstd-ptx",
        "the PTX of CUDA 12 is recompressed, and sm_90 is dropped",
        NVCC_12,
        Shrink(("--drop=sm_90", "--recompress"), ("drop", "recompress")),
    ),
    Recipe("shrink-clang", "clang's code, dropped and recompressed", CLANG, _DROP_AND_RECOMPRESS),
    Recipe("shrink-rdc", "device-linked, dropped and recompressed", RDC, _DROP_AND_RECOMPRESS),
    Recipe("split", "containers in parts", NVCC, split=Split(0.5, _CONTAINERS)),
    Recipe("split-clang", "clang's containers in parts", CLANG, split=Split(0.7, _CONTAINERS)),
    Recipe("split-rdc", "device-linked containers in parts", RDC, split=Split(0.6, _CONTAINERS)),
    Recipe(
        "split-rdc-relinked",
        "containers in parts, which the driver must link again",
        Build("plain", "rdc-older"),
        split=Split(0.7, _CONTAINERS),
    ),
    Recipe("split-shrunk", "recompressed, then split", NVCC, _RECOMPRESS, Split(0.7, _CONTAINERS)),
    Recipe(
        "split-stub",
        "a library in a part, behind a stub",
        Build("library", "library"),
        split=Split(0.99, "*libkernels*"),
    ),
    Recipe("one-wheel-first", "shared GPU code, first build", STANDINS, standin="1.88"),
    Recipe("one-wheel-second", "shared GPU code, second build", STANDINS, standin="1.89"),
    Recipe(
        "one-wheel-split",
        "shared GPU code in parts",
        STANDINS,
        split=Split(0.7, _CONTAINERS),
        standin="1.89",
    ),
    Recipe("one-wheel-torch", "an operator for real releases of torch", TORCH),
)
