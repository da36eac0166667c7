"""What differs between the makers of GPUs, behind one interface."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple, Protocol

from wheelkiln.binary.sections import Section
from wheelkiln.errors import Location, Problems
from wheelkiln.gpu.amd import bundles, spellings, targets
from wheelkiln.gpu.amd.vendor import Amd
from wheelkiln.gpu.model import Gpu, VendorId
from wheelkiln.gpu.nvidia import capabilities, drivers, fatbin
from wheelkiln.gpu.nvidia.vendor import Nvidia

# One kind of GPU code, such as sm_80, ptx_90 or gfx942. Codes sort by their numbers, which puts
# NVIDIA's before AMD's.
Code = capabilities.Code | targets.Target
# The code of one kind that one translation unit was compiled to, and its place in a binary.
Image = fatbin.Image | bundles.Image

# The features that a GPU has on or off, such as AMD's xnack+.
Mode = frozenset[str]

# A translation unit: the code of each of its images, with the oldest driver that loads that image.
Unit = frozenset[tuple[Code, int]]
# The distinct translation units of a binary, each with how often it occurs.
CountedUnits = tuple[tuple[Unit, int], ...]


class UnitCounter(Protocol):
    """Counts the translation units of one binary, by the code that each holds."""

    def add(self, images: Any, section: str) -> None:
        """Count the unit that has these images, and lies in the section of that name."""

    def totals(self) -> tuple[CountedUnits, CountedUnits]:
        """Return the units that a driver loads as they are, and then the relocatable ones."""


class GpuVendor(Protocol):
    """A maker of GPUs: how it names them, and how binaries hold the code for them.

    A container holds the images of one translation unit. A method takes only its own vendor's
    GPUs, codes and images.
    """

    id: VendorId
    name: str
    setting: str  # the setting that lists the GPUs to build for
    heading: str  # the title of a table's column of its GPUs
    has_numeric_keys: bool  # whether `key` gives numbers, which a table aligns to the right
    models: Mapping[Gpu, str]  # the well-known GPUs, each with the names that it is sold under
    future: tuple[Gpu, ...]  # a stand-in for the GPUs to come, if any code can serve them
    modes: tuple[Mode, ...]  # all that its GPUs can run in, the default one first
    sections: tuple[str, ...]  # the names of the sections that hold containers
    container_starts: tuple[bytes, ...]  # the bytes that a container may start with
    loose_format: str  # the format's name for a file that is nothing but containers
    loose_starts: tuple[bytes, ...]  # the bytes that such a file may start with

    def key(self, gpu: Gpu) -> str:
        """Return a GPU as reports spell it, such as 8.6 or gfx942."""

    def popularity(self, gpu: Gpu) -> int:
        """Return a guess at how many users a GPU has, relative to the others."""

    def parse_word(self, word: str, location: Location | None) -> Sequence[Code] | None:
        """Return the code that a word names, or None if the word is left to another vendor."""

    def spell(self, codes: Iterable[Any]) -> Sequence[str]:
        """Return the names of some codes, in sorted order."""

    def spell_for_setting(self, codes: Iterable[Any], target_ids: Sequence[str]) -> Sequence[str]:
        """Return the value of `setting` that builds these codes again, as a wheel has them.

        `target_ids` are the wheel's targets with their features, such as gfx90a:xnack-.
        """

    def label_order(self, label: str) -> tuple[int, bool] | None:
        """Return a sort key for an image's label, or None if it names no GPU of this vendor."""

    def loose_sections(self, file: IO[bytes]) -> list[Section]:
        """Return the sections that a file of nothing but containers is taken to have."""

    def starts_container(self, file: IO[bytes], offset: int, end: int) -> bool:
        """Return whether one of `container_starts` in a binary's data does start a container."""

    def containers(self, file: IO[bytes], start: int, end: int) -> Iterator[Sequence[Image]]:
        """Yield the images of each container between two offsets of a file."""

    def unit_counter(self, file: IO[bytes]) -> UnitCounter:
        """Return an empty counter for the translation units of that file."""

    def find_edit_obstacle(self, file: IO[bytes], images: Any) -> str | None:
        """Return what keeps the container of these images from being edited, or None."""

    def keep_only(self, file: IO[bytes], images: Any, kept: Any) -> None:
        """Edit the container of `images` in place, so that only those in `kept` remain."""

    def can_recompress(self, image: Any) -> bool:
        """Return whether `shrink` could store an image with zstd."""


NVIDIA: GpuVendor = Nvidia()
AMD: GpuVendor = Amd()
VENDORS = (NVIDIA, AMD)
BY_ID = {vendor.id: vendor for vendor in VENDORS}
BY_SECTION = {section: vendor for vendor in VENDORS for section in vendor.sections}

# NVIDIA comes last, because its spellings share no prefix: it takes every word that is left.
_PARSING_ORDER = (AMD, NVIDIA)


class Demand(NamedTuple):
    """A GPU that a wheel is required to run on."""

    gpu: Gpu
    features: tuple[str, ...] = ()  # those of its mode that were stated, such as xnack+
    must_be_native: bool = False  # If not, running by the JIT is enough.

    @property
    def mode(self) -> Mode | None:
        """The mode that the GPU is in, or None if that was not stated."""
        return targets.mode_with(self.features) if self.features else None

    @property
    def key(self) -> str:
        """The GPU with its features, such as 8.6 or gfx90a:xnack+."""
        return ":".join((key(self.gpu), *self.features))


def features_of(code: Code) -> tuple[str, ...]:
    """Return what a translation unit's code asks of the GPU's mode, such as xnack+."""
    return code.features if isinstance(code, targets.Target) else ()


def without_features(code: Code) -> Code:
    """Return a translation unit's code as sizes and lists know it, which is for any mode."""
    return code.without_features() if isinstance(code, targets.Target) else code


def is_in_doubt(code: Code) -> bool:
    """Return whether a translation unit's code only may run where its `runs_on` says."""
    return isinstance(code, targets.Target) and code.is_in_doubt


def driver_to_share(code: Code, gpu: Gpu) -> int:
    """Return the first driver that lets code run on a GPU that earlier ones keep it from, or 0."""
    return code.driver_to_share(gpu) if isinstance(code, capabilities.Code) else 0


def nearest_driver(gpu: Gpu, driver: int) -> int:
    """Return the driver itself, or the nearest that supports an NVIDIA GPU if this does not."""
    return drivers.nearest_for_gpu(gpu.number, driver) if gpu.vendor is NVIDIA.id else driver


def key(gpu: Gpu) -> str:
    """Return a GPU as reports spell it, such as 8.6 or gfx942."""
    return BY_ID[gpu.vendor].key(gpu)


def is_future(gpu: Gpu) -> bool:
    """Return whether this is a vendor's stand-in for the GPUs that are still to come."""
    return gpu in BY_ID[gpu.vendor].future


def popularity(gpu: Gpu) -> int:
    """Return a guess at how many users a GPU has, relative to the others."""
    return BY_ID[gpu.vendor].popularity(gpu)


def named(gpus: Iterable[Gpu]) -> str:
    """Return a list of GPUs for a message, such as "8.0 (A100), gfx908 (MI100)"."""
    return ", ".join(map(_describe_gpu, gpus))


def _describe_gpu(gpu: Gpu) -> str:
    """Return a GPU's key, followed by the names that it is sold under if they are known."""
    if is_future(gpu):
        return "GPUs still to come"
    models = BY_ID[gpu.vendor].models.get(gpu)
    if models:
        return f"{key(gpu)} ({models})"
    return key(gpu)


def gpus_named_by(codes: Iterable[Code]) -> set[Gpu]:
    """Return the GPUs that some codes are named after. The codes may run on more."""
    gpus: set[Gpu] = set()
    for code in codes:
        gpus.update(code.gpus)
    return gpus


def by_vendor(codes: Iterable[Code]) -> dict[GpuVendor, list[Code]]:
    """Return the codes in a sorted list for each vendor that has any."""
    grouped: dict[GpuVendor, list[Code]] = {}
    for code in sorted(codes):
        grouped.setdefault(BY_ID[code.vendor], []).append(code)
    return grouped


def parse(words: Iterable[str], location: Location | None = None) -> set[Code]:
    """Return the code of any vendor that words such as 8.0, compute_90 and gfx942 name.

    Raise one ConfigError for all the words that name none.
    """
    problems = Problems()
    codes: set[Code] = set()
    for word in words:
        with problems.gathering():
            codes.update(_parse_word(word, location))
    problems.raise_any()
    return codes


def parse_demands(word: str, location: Location | None = None) -> list[Demand]:
    """Return the GPUs that a word such as 8.0, ptx_90 or gfx90a:xnack+ names.

    Each must be native if the word asks for machine code. Raise ConfigError if it names no code.
    """
    features: tuple[str, ...] = ()
    if ":" in word and targets.find_target(word.lower()):
        features = targets.features_of(spellings.parse_target_id(word, location))
        word = targets.strip_features(word)
    codes = _parse_word(word, location)
    must_be_native = not all(code.is_ptx for code in codes)
    return [Demand(gpu, features, must_be_native) for gpu in sorted(gpus_named_by(codes))]


def _parse_word(word: str, location: Location | None) -> Sequence[Code]:
    """Return the code that a word names, as read by the first vendor that takes the word."""
    for vendor in _PARSING_ORDER:
        codes = vendor.parse_word(word, location)
        if codes is not None:
            return codes
    raise AssertionError(f"No vendor took {word!r}.")


def label_order(label: str) -> tuple[int, tuple[int, bool], str]:
    """Return a sort key for the label of any image, such as sm_90a, lto_80, gfx942 or spirv.

    Labels sort by vendor and then by GPU. Those that name no GPU come last.
    """
    for position, vendor in enumerate(VENDORS):
        order = vendor.label_order(label)
        if order is not None:
            return position, order, label
    return len(VENDORS), (0, False), label
