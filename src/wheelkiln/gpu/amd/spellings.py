"""AMD's targets as people write them, and as clang takes them."""

import re
from collections.abc import Iterable

from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.gpu.amd.models import NAMES, gpu_named
from wheelkiln.gpu.amd.targets import Target, gfx, target_of

_FEATURE = re.compile(r"(sramecc|xnack)[+-]")


def canonical(texts: Iterable[str], location: Location | None = None) -> tuple[str, ...]:
    """In lower case, sorted, and each once. A text may list several."""
    problems, ids = Problems(), set()
    for word in (word for text in texts for word in re.findall(r"[^\s,;]+", text)):
        with problems.gathering():
            ids.add(_target_id(word, location))
    problems.raise_any()
    ordered = tuple(sorted(ids, key=lambda each: (target_of(each), each)))
    _refuse_overlap(ordered, location)
    return ordered


def target_named(word: str, location: Location | None) -> Target:
    if not (target := target_of(word.lower())):
        hint = _instead_of(word.lower().partition(":")[0])
        raise ConfigError(f"{word} is no target of AMD's.", hint, at=location)
    return target


def _target_id(word: str, location: Location | None) -> str:
    name, features = target_named(word, location).name, word.lower().split(":")[1:]
    is_repeated = len({feature[:-1] for feature in features}) < len(features)
    if is_repeated or not all(map(_FEATURE.fullmatch, features)):
        hint = f"They are sramecc and xnack, each once and with + or -, as in {name}:xnack+"
        raise ConfigError(f"{word} has features that cannot be read.", hint, at=location)
    return ":".join((name, *sorted(features)))


def _instead_of(name: str) -> str:
    if re.match(r"(sm|compute|ptx)_|\d+\.\d", name):
        return "NVIDIA's GPUs belong in cuda.capabilities."
    if gpu := gpu_named(name) or next((gpu for gpu in NAMES if name == f"{gpu:x}"), None):
        return f"Did you mean {gfx(gpu)}?"
    return "Write one such as gfx942, gfx90a:xnack+ or gfx11-generic. rocminfo names your GPU's."


def _refuse_overlap(ids: Iterable[str], location: Location | None) -> None:
    """The runtime could not choose between two that both fit a GPU."""
    first: dict[str, str] = {}
    for each in ids:
        other = first.setdefault(each.partition(":")[0], each)
        if re.findall(r":(\w+)", other) != re.findall(r":(\w+)", each):
            hint = "Keep one, or state the same features in both, such as :xnack+ and :xnack-."
            raise ConfigError(f"{other} and {each} cannot be in one binary.", hint, at=location)
