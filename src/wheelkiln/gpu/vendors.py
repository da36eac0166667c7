"""What differs between the makers of GPUs.

A GPU is a number: NVIDIA's capability such as 86, or AMD's target such as 0x942.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.gpu.amd import bundles, spellings, targets
from wheelkiln.gpu.amd import editing as amd_editing
from wheelkiln.gpu.amd import models as amd_models
from wheelkiln.gpu.amd import units as amd_units
from wheelkiln.gpu.nvidia import capabilities, compatibility, editing, fatbin, models, units

Code = capabilities.Code | targets.Target
Image = fatbin.Image | bundles.Image


@dataclass(frozen=True, eq=False)
class GpuVendor:
    """Its functions take its own kinds of code and image."""

    name: str
    setting: str  # that lists what to build for
    heading: str  # of a column of its GPUs
    models: Mapping[int, str]
    future: tuple[int, ...]  # stands for the GPUs to come, if any code can serve them
    key: Callable[[int], str]  # 8.6 or gfx942
    spell: Callable[[Any], Sequence[str]]  # codes, for its setting
    runs_on: Callable[[Any, int], bool]
    preference: Callable[[Any], tuple[object, ...]]  # The driver loads the highest that runs.
    popularity: Callable[[int], int]
    sections: tuple[str, ...]
    container_starts: tuple[bytes, ...]
    containers: Callable[[IO[bytes], int, int], Iterator[Sequence[Image]]]
    units: Callable[[IO[bytes]], Any]
    oddity: Callable[[IO[bytes], Any], str]
    keep_only: Callable[[IO[bytes], Any, Any], None]


NVIDIA = GpuVendor(
    name="NVIDIA",
    setting="cuda.capabilities",
    heading=">Capability",
    models=models.NAMES,
    future=(models.FUTURE,),
    key=capabilities.dotted,
    spell=capabilities.spell,
    runs_on=compatibility.runs_on,
    preference=lambda code: (not code.is_ptx, code.number, code.suffix == "a", code.suffix),
    popularity=compatibility.popularity,
    sections=(*fatbin.LOADED, *fatbin.RELOCATABLE),
    container_starts=(fatbin.CONTAINER_START,),
    containers=fatbin.containers,
    units=units.Units,
    oddity=editing.oddity,
    keep_only=editing.keep_only,
)
AMD = GpuVendor(
    name="AMD",
    setting="rocm.targets",
    heading="Target",
    models=amd_models.NAMES,
    future=(),
    key=targets.gfx,
    spell=lambda codes: tuple(map(str, sorted(codes))),
    runs_on=targets.runs_on,
    preference=lambda target: (-len(target.gpus), target.number),
    popularity=amd_models.popularity,
    sections=bundles.SECTIONS,
    container_starts=(bundles.PLAIN, bundles.COMPRESSED),
    containers=bundles.containers,
    units=amd_units.Units,
    oddity=amd_editing.oddity,
    keep_only=amd_editing.keep_only,
)
VENDORS = (NVIDIA, AMD)
BY_SECTION = {section: vendor for vendor in VENDORS for section in vendor.sections}


def vendor_of(gpu: int) -> GpuVendor:
    return AMD if gpu > models.FUTURE else NVIDIA


def key(gpu: int) -> str:
    return vendor_of(gpu).key(gpu)


def runs_on(code: Code, gpu: int) -> bool:
    return (vendor := vendor_of(gpu)) is vendor_of(code.number) and vendor.runs_on(code, gpu)


def named(gpus: Iterable[int]) -> str:
    def name(gpu: int) -> str:
        known = vendor_of(gpu).models.get(gpu)
        return f"{key(gpu)} ({known})" if known else key(gpu)

    return ", ".join("GPUs still to come" if gpu == models.FUTURE else name(gpu) for gpu in gpus)


def by_vendor(codes: Iterable[Code]) -> dict[GpuVendor, list[Code]]:
    found: dict[GpuVendor, list[Code]] = {}
    for code in sorted(codes):
        found.setdefault(vendor_of(code.number), []).append(code)
    return found


def parse(words: Iterable[str], location: Location | None = None) -> set[Code]:
    """The code of any vendor that `words` name."""
    problems, codes = Problems(), set[Code]()
    for word in words:
        with problems.gathering():
            codes.update(_parse_word(word, location))
    problems.raise_any()
    return codes


def _parse_word(word: str, location: Location | None) -> Sequence[Code]:
    if not (word.lower().startswith("gfx") or amd_models.gpu_named(word)):
        return capabilities.parse([word], location)
    target = spellings.target_named(word, location)
    if ":" in word:
        message = f"{word} names features, and a target is judged with all of its features."
        raise ConfigError(message, f"Write {target}.", at=location)
    return [target]


def label_order(label: str) -> tuple[int, bool, str]:
    """For the label of any image, such as sm_90a, lto_80, gfx942 or spirv."""
    if target := targets.target_of(label):
        return target.number, False, label
    kind, _, architecture = label.rstrip("af").partition("_")
    return int(architecture) if architecture.isdigit() else 1 << 16, kind != "sm", label
