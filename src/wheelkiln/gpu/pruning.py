"""Which images of a container stay when some GPU code is dropped."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple, Self

from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.gpu import vendors
from wheelkiln.gpu.model import Gpu
from wheelkiln.gpu.vendors import Code, Image, Mode

_DROP = Location("--drop")
_KEEP = Location("--keep")


class Pruning(NamedTuple):
    """The GPU code that `shrink` is to drop, and the GPUs that must not suffer by it."""

    dropped: frozenset[Code]
    protected: frozenset[Gpu]  # These keep their best image in each container.
    served: frozenset[Gpu]  # These keep some image that runs on them, if a container has one.

    @classmethod
    def of(cls, held: Set[Code], embedded: Set[Code], drop: list[str], keep: list[str]) -> Self:
        """Work out what the words of --drop and --keep mean for a wheel with the code `held`.

        Without `drop`, all code goes that `keep` does not need, of each vendor that it names.
        `embedded` is the code of the wheel's embedded containers, from which nothing is dropped.
        """
        unwanted = vendors.parse(drop, _DROP)
        wanted = vendors.parse(keep, _KEEP)
        _check_lists(held, embedded, drop, keep)
        for vendor, codes in vendors.by_vendor(held).items():
            if unwanted.issuperset(codes):
                message = f"this would drop all GPU code for {vendor.name}."
                raise ConfigError(message, "Keep some of it.", at=_DROP)

        if drop:
            dropped = held & unwanted
        else:
            named_vendors = {code.vendor for code in wanted}
            dropped = {code for code in held - wanted if code.vendor in named_vendors}
        protected = vendors.gpus_named_by(code for code in wanted if not code.is_ptx)
        served = vendors.gpus_named_by((held - dropped) | wanted)
        return cls(frozenset(dropped), frozenset(protected), frozenset(served))

    def kept(self, images: Sequence[Image]) -> list[Image]:
        """Return the images that stay, out of all that one container has.

        At least one stays, since no driver is known to take an empty container.
        """
        held = {image.code for image in images if image.code}
        staying = held - self.dropped
        for gpu in sorted(self.protected):
            for usable in _usable_codes(images, gpu):
                best = _best_code_for(gpu, usable)
                if best:
                    staying.add(best)
        for gpu in sorted(self.served):
            for usable in _usable_codes(images, gpu):
                best = _best_code_for(gpu, usable)
                if best and not any(code.runs_on(gpu) for code in staying & usable):
                    staying.add(best)
        if held and not staying:
            # The newest machine code, or else the newest PTX.
            staying = {max(held, key=lambda code: (not code.is_ptx, code))}
        return [image for image in images if not image.code or image.code in staying]


def _usable_codes(images: Sequence[Image], gpu: Gpu) -> Iterator[set[Code]]:
    """Yield the codes that a GPU can choose from, for each situation in which it must not suffer.

    An image may serve it in some modes only, or only under a driver that shares it with that GPU.
    """
    for mode in vendors.BY_ID[gpu.vendor].modes:
        codes = _codes_in_mode(images, mode)
        yield {code for code in codes if not vendors.driver_to_share(code, gpu)}
        yield codes


def _codes_in_mode(images: Sequence[Image], mode: Mode) -> set[Code]:
    """Return the code of those images that a GPU in this mode can load."""
    return {image.code for image in images if image.code and mode.issuperset(image.features)}


def _check_lists(held: Set[Code], embedded: Set[Code], drop: list[str], keep: list[str]) -> None:
    """Raise a ConfigError for words that match none of the wheel's code, or are in both lists."""
    all_codes = held | embedded
    hint = f"It has {', '.join(map(str, sorted(all_codes))) or 'no GPU code'}."
    problems = Problems()
    for word in drop:
        codes = vendors.parse([word])
        if all_codes.isdisjoint(codes):
            problems.add(f"the wheel has no code that is spelled {word}.", hint, at=_DROP)
        elif held.isdisjoint(codes):
            message = f"{word} is only in embedded containers, which shrink does not edit."
            problems.add(message, "Leave it out of the list.", at=_DROP)
    for word in keep:
        codes = vendors.parse([word])
        gpus = vendors.gpus_named_by(codes)
        if all_codes.isdisjoint(codes) and not any(_best_code_for(gpu, all_codes) for gpu in gpus):
            problems.add(f"nothing in the wheel runs on {word}.", hint, at=_KEEP)
    for code in sorted(vendors.parse(drop) & vendors.parse(keep)):
        problems.add(f"{code} is in --drop too.", "Leave it out of one list.", at=_KEEP)
    problems.raise_any()


def _best_code_for(gpu: Gpu, codes: Iterable[Code]) -> Code | None:
    """Return the code that the driver would load on a GPU, or None if none of them runs there."""
    running = [code for code in codes if code.runs_on(gpu)]
    if not running:
        return None
    running.sort(key=lambda code: code.preference)
    return running[-1]
