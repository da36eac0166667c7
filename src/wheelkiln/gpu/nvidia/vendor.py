"""NVIDIA behind the interface that all makers of GPUs share."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import IO

from wheelkiln.binary.sections import Section
from wheelkiln.errors import Location
from wheelkiln.gpu.model import Gpu, VendorId
from wheelkiln.gpu.nvidia import capabilities, editing, fatbin
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.gpu.nvidia.models import FUTURE, NAMES, popularity
from wheelkiln.gpu.nvidia.units import UnitCounter

_MODELS = {Gpu(VendorId.NVIDIA, number): names for number, names in NAMES.items()}
_LABEL = re.compile(r"(?P<kind>[a-z]+)_(?P<number>[0-9]+)[af]?")  # sm_90a, ptx_80, lto_80


class Nvidia:
    """NVIDIA's GPUs and fatbin containers, as a `GpuVendor`."""

    id = VendorId.NVIDIA
    name = "NVIDIA"
    setting = "cuda.capabilities"
    heading = "Capability"
    has_numeric_keys = True
    models: Mapping[Gpu, str] = _MODELS
    future: tuple[Gpu, ...] = (FUTURE,)
    modes: tuple[frozenset[str], ...] = (frozenset(),)
    sections: tuple[str, ...] = (*fatbin.LOADED_SECTIONS, *fatbin.RELOCATABLE_SECTIONS)
    container_starts: tuple[bytes, ...] = (fatbin.CONTAINER_START,)
    loose_format = "fatbin"
    loose_starts: tuple[bytes, ...] = (fatbin.MAGIC,)

    spell = staticmethod(capabilities.spell)
    starts_container = staticmethod(fatbin.starts_container)
    containers = staticmethod(fatbin.containers)
    find_edit_obstacle = staticmethod(editing.find_edit_obstacle)
    keep_only = staticmethod(editing.keep_only)
    can_recompress = staticmethod(editing.can_recompress)

    def key(self, gpu: Gpu) -> str:
        """Return a GPU's compute capability, such as 8.6."""
        return capabilities.dotted(gpu.number)

    def popularity(self, gpu: Gpu) -> int:
        """Return a guess at how many users a GPU has, relative to the others."""
        return popularity(gpu.number)

    def parse_word(self, word: str, location: Location | None) -> tuple[Code, ...]:
        """Return the code that a word such as 8.0 or compute_90 names, or raise a ConfigError."""
        return capabilities.parse([word], location)

    def spell_for_setting(self, codes: Iterable[Code], target_ids: Sequence[str]) -> Sequence[str]:
        """Return the value of cuda.capabilities that builds these codes. They have no features."""
        return capabilities.spell(codes)

    def label_order(self, label: str) -> tuple[int, bool] | None:
        """Return a sort key for a label such as sm_90a, or None if it names no capability.

        Labels sort by capability, and each one's machine code comes first.
        """
        match = _LABEL.fullmatch(label)
        if not match:
            return None
        return int(match["number"]), match["kind"] != "sm"

    def loose_sections(self, file: IO[bytes]) -> list[Section]:
        """Return the whole of a .fatbin file as one section of loaded code."""
        size = file.seek(0, os.SEEK_END)
        return [Section(fatbin.LOADED_SECTIONS[0], 0, size)]

    def unit_counter(self, file: IO[bytes]) -> UnitCounter:
        """Return an empty counter for the translation units of that binary."""
        return UnitCounter(file)
