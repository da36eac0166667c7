"""AMD behind the interface that all makers of GPUs share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import IO

from wheelkiln.binary.sections import Section, Unreadable
from wheelkiln.errors import ConfigError, Location
from wheelkiln.gpu.amd import bundles, editing, spellings, targets
from wheelkiln.gpu.amd.models import NAMES, find_model, popularity
from wheelkiln.gpu.amd.targets import Target
from wheelkiln.gpu.amd.units import UnitCounter
from wheelkiln.gpu.model import Gpu, VendorId

_MODELS = {Gpu(VendorId.AMD, number): names for number, names in NAMES.items()}


class Amd:
    """AMD's GPUs and offload bundles, as a `GpuVendor`."""

    id = VendorId.AMD
    name = "AMD"
    setting = "rocm.targets"
    heading = "Target"
    has_numeric_keys = False
    models: Mapping[Gpu, str] = _MODELS
    future: tuple[Gpu, ...] = (targets.FUTURE,)
    modes: tuple[frozenset[str], ...] = targets.MODES
    sections: tuple[str, ...] = bundles.SECTIONS
    container_starts: tuple[bytes, ...] = (bundles.PLAIN_MAGIC, bundles.COMPRESSED_MAGIC)
    loose_format = "a loose offload bundle"
    loose_starts: tuple[bytes, ...] = bundles.STARTS

    starts_container = staticmethod(bundles.starts_container)
    containers = staticmethod(bundles.containers)
    find_edit_obstacle = staticmethod(editing.find_edit_obstacle)
    keep_only = staticmethod(editing.keep_only)

    def key(self, gpu: Gpu) -> str:
        """Return the name of a GPU's target, such as gfx942."""
        return targets.gfx_name(gpu.number)

    def popularity(self, gpu: Gpu) -> int:
        """Return a guess at how many users a GPU has, relative to the others."""
        return popularity(gpu.number)

    def parse_word(self, word: str, location: Location | None) -> list[Target] | None:
        """Return the target that a word such as gfx942 names, or None if it is not AMD's.

        A model's name such as MI300 is AMD's too, and is refused with the target to write.
        """
        if not word.lower().startswith(("gfx", targets.SPIRV.name)) and not find_model(word):
            return None
        target = spellings.parse_target(word, location)
        if ":" in word:
            message = f"{word} names features, and a target is kept or dropped in all modes."
            raise ConfigError(message, f"Write {target}.", at=location)
        return [target]

    def spell(self, codes: Iterable[Target]) -> list[str]:
        """Return the names of some targets, in sorted order."""
        return [target.name for target in sorted(codes)]

    def spell_for_setting(self, codes: Iterable[Target], target_ids: Sequence[str]) -> list[str]:
        """Return the `target_ids` that are for these targets, so that their features are kept."""
        names = self.spell(codes)
        return [target_id for target_id in target_ids if targets.strip_features(target_id) in names]

    def label_order(self, label: str) -> tuple[int, bool] | None:
        """Return a sort key for a label such as gfx942, or None if it names no target."""
        target = targets.find_target(label)
        if not target:
            return None
        return target.number, False

    def loose_sections(self, file: IO[bytes]) -> list[Section]:
        """Raise Unreadable, since a file of nothing but bundles cannot be judged by itself.

        rocBLAS has thousands of them, each for one target.
        """
        raise Unreadable(f"is {self.loose_format}, which only its own program knows when to load")

    def unit_counter(self, file: IO[bytes]) -> UnitCounter:
        """Return an empty counter for the translation units of a binary."""
        return UnitCounter()

    def can_recompress(self, image: bundles.Image) -> bool:
        """Return False, since a bundle is compressed as a whole or not at all."""
        return False
