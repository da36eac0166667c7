"""Which images of a container stay when some GPU code is dropped."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple, Self

from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.gpu.vendors import Code, Image, by_vendor, parse, runs_on, vendor_of

_DROP, _KEEP = Location("--drop"), Location("--keep")


class Pruning(NamedTuple):
    dropped: frozenset[Code]
    protected: frozenset[int]  # GPUs that keep their best image in each container
    served: frozenset[int]  # GPUs that keep some image there

    @classmethod
    def of(cls, held: Set[Code], drop: list[str], keep: list[str]) -> Self:
        """`held` is what the wheel has. Without `drop`, all goes that `keep` does not need."""
        unwanted, wanted = parse(drop, _DROP), parse(keep, _KEEP)
        has = f"It has {', '.join(map(str, sorted(held))) or 'no GPU code'}."
        problems = Problems()
        for word in drop:
            if held.isdisjoint(parse([word])):
                problems.add(f"the wheel has no code that is spelled {word}.", has, at=_DROP)
        for word in keep:
            if not any(runs_on(code, gpu) for code in held for gpu in min(parse([word])).gpus):
                problems.add(f"nothing in the wheel runs on {word}.", has, at=_KEEP)
        for code in sorted(unwanted & wanted):
            problems.add(f"{code} is in --drop too.", "Leave it out of one list.", at=_KEEP)
        problems.raise_any()
        for vendor, codes in by_vendor(held).items():
            if unwanted.issuperset(codes):
                message = f"this would drop all GPU code for {vendor.name}."
                raise ConfigError(message, "Keep some of it.", at=_DROP)
        named = by_vendor(wanted)
        unlisted = {code for code in held - wanted if vendor_of(code.number) in named}
        dropped = held & unwanted if drop else unlisted
        protected = frozenset(gpu for code in wanted if not code.is_ptx for gpu in code.gpus)
        served = frozenset(gpu for code in {*(held - dropped), *wanted} for gpu in code.gpus)
        return cls(frozenset(dropped), protected, served)

    def kept(self, images: Sequence[Image]) -> list[Image]:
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
    return sorted(running, key=vendor_of(gpu).preference)[-1:]
