"""Which images of a container stay when some GPU code is dropped."""

from collections.abc import Iterable, Set
from typing import NamedTuple, Self

from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.gpu.nvidia import capabilities
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.gpu.nvidia.compatibility import runs_on
from wheelkiln.gpu.nvidia.fatbin import Image

_DROP, _KEEP = Location("--drop"), Location("--keep")


class Pruning(NamedTuple):
    dropped: frozenset[Code]
    protected: frozenset[int]  # GPUs that keep their best image in each container
    served: frozenset[int]  # GPUs that keep some image there

    @classmethod
    def of(cls, held: Set[Code], drop: list[str], keep: list[str]) -> Self:
        """`held` is what the wheel has. Without `drop`, all goes that `keep` does not need."""
        unwanted, wanted = (
            set(capabilities.parse(*each)) for each in ((drop, _DROP), (keep, _KEEP))
        )
        has = f"It has {', '.join(map(str, sorted(held))) or 'no GPU code'}."
        problems = Problems()
        for word in drop:
            if held.isdisjoint(capabilities.parse([word])):
                problems.add(f"the wheel has no code that is spelled {word}.", has, at=_DROP)
        for word in keep:
            gpu = capabilities.parse([word])[0].number
            if not any(runs_on(code, gpu) for code in held):
                problems.add(f"nothing in the wheel runs on {word}.", has, at=_KEEP)
        for code in sorted(unwanted & wanted):
            problems.add(f"{code} is in --drop too.", "Leave it out of one list.", at=_KEEP)
        problems.raise_any()
        if held <= unwanted:
            raise ConfigError("this would drop all GPU code.", "Keep some of it.", at=_DROP)
        dropped = held & unwanted if drop else held - wanted
        protected = frozenset(code.number for code in wanted if not code.is_ptx)
        served = frozenset(code.number for code in {*(held - dropped), *wanted})
        return cls(frozenset(dropped), protected, served)

    def kept(self, images: list[Image]) -> list[Image]:
        """Never none: no driver is known to take an empty container."""
        held = {image.code for image in images if image.code}
        codes = held - self.dropped
        for gpu in sorted(self.protected):
            codes.update(_best(held, gpu))
        for gpu in sorted(self.served):
            if not _best(codes, gpu):
                codes.update(_best(held, gpu))
        if held and not codes:
            codes = {max(held, key=lambda code: (not code.is_ptx, code))}
        return [image for image in images if not image.code or image.code in codes]


def _best(codes: Iterable[Code], gpu: int) -> list[Code]:
    """The one that the driver would load, if any runs."""
    running = (code for code in codes if runs_on(code, gpu))
    return sorted(
        running, key=lambda code: (not code.is_ptx, code.number, code.suffix == "a", code)
    )[-1:]
