"""AMD's targets as people write them, and as clang takes them.

A target ID is a target's name with any features, such as gfx942 or gfx90a:xnack+.
"""

import re
from collections.abc import Iterable

from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.gpu.amd import models
from wheelkiln.gpu.amd.targets import Target, find_target, gfx_name, strip_features

_WORD = re.compile(r"[^\s,;]+")
_FEATURE = re.compile(r"(sramecc|xnack)[+-]")
# The start of sm_80, compute_90, ptx_90 or 8.0.
_NVIDIA_CAPABILITY = re.compile(r"(sm|compute|ptx)_|\d+\.\d")


def canonical(texts: Iterable[str], location: Location | None = None) -> tuple[str, ...]:
    """Return the target IDs that some texts list: in lower case, sorted, and each once."""
    problems = Problems()
    target_ids = set()
    for text in texts:
        for word in _WORD.findall(text):
            with problems.gathering():
                target_ids.add(parse_target_id(word, location))
    problems.raise_any()
    ordered = sorted(target_ids, key=lambda target_id: (find_target(target_id), target_id))
    _refuse_overlap(ordered, location)
    return tuple(ordered)


def parse_target(word: str, location: Location | None) -> Target:
    """Return the target that a word names, ignoring any features, or raise a ConfigError."""
    target = find_target(word.lower())
    if not target:
        hint = _hint_for_unknown(strip_features(word.lower()))
        raise ConfigError(f"{word} is no target of AMD's.", hint, at=location)
    return target


def parse_target_id(word: str, location: Location | None) -> str:
    """Return a word as a target ID in lower case, with its features checked and sorted."""
    name = parse_target(word, location).name
    features = word.lower().split(":")[1:]
    without_signs = {feature[:-1] for feature in features}
    has_repeats = len(without_signs) < len(features)
    if has_repeats or not all(map(_FEATURE.fullmatch, features)):
        hint = f"They are sramecc and xnack, each once and with + or -, as in {name}:xnack+"
        raise ConfigError(f"{word} has features that cannot be read.", hint, at=location)
    return ":".join((name, *sorted(features)))


def _hint_for_unknown(name: str) -> str:
    """Return advice on what to write instead of a name that is no target."""
    if _NVIDIA_CAPABILITY.match(name):
        return "NVIDIA's GPUs belong in cuda.capabilities."
    model = models.find_model(name)
    if model:
        return f"Did you mean {gfx_name(model)}?"
    if f"gfx{name}" in map(gfx_name, models.NAMES):
        return f"Did you mean gfx{name}?"
    return "Write one such as gfx942, gfx90a:xnack+ or gfx11-generic. rocminfo names your GPU's."


def _refuse_overlap(target_ids: Iterable[str], location: Location | None) -> None:
    """Raise a ConfigError if two IDs of one target do not state the same features.

    Both would fit some GPU, and the runtime could not choose between them.
    """
    first_by_name: dict[str, str] = {}
    for target_id in target_ids:
        first = first_by_name.setdefault(strip_features(target_id), target_id)
        if _feature_names(first) != _feature_names(target_id):
            message = f"{first} and {target_id} cannot be in one binary."
            hint = "Keep one, or state the same features in both, such as :xnack+ and :xnack-."
            raise ConfigError(message, hint, at=location)


def _feature_names(target_id: str) -> list[str]:
    """Return the features that a target ID states, without their signs."""
    return re.findall(r":(\w+)", target_id)
