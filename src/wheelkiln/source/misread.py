"""Refuses an `exclude` pattern that matches nothing, while a file that it seems to name ships."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from wheelkiln.errors import Located, Problems
from wheelkiln.patterns import find_near_miss, matcher, slashed
from wheelkiln.source.contents import present_files
from wheelkiln.source.gitstatus import WorkingTree


def refuse_misread_excludes(
    root: Path, exclude: Sequence[Located], packed: Collection[str], places: Mapping[str, str]
) -> None:
    """Raise ConfigError with each pattern that misses one of the `packed` paths by its spelling.

    For a wheel, `places` gives each package's path there by its path in the project. For an sdist,
    it is empty.
    """
    problems = Problems()
    names = _names_to_match(packed, places)
    root_prefix = f"{slashed(root)}/"
    for pattern in exclude:
        first_part = pattern.text.removeprefix("./").partition("/")[0]
        is_anchored = not places and (root / first_part).exists()
        near_miss = find_near_miss(pattern.text, names, is_anchored=is_anchored)
        if near_miss and not _has_a_match(root, pattern.text, places):
            message = f"{pattern.text} matches no file, so {near_miss.path} would be packed."
            problems.add(message, *near_miss.hints, at=pattern.location)
        elif pattern.text.startswith(root_prefix):
            meant = pattern.text.removeprefix(root_prefix)
            if any(map(matcher([f"/{meant}"]), names)):
                message = f"{pattern.text} matches no file: patterns start from the project."
                problems.add(message, f"Write {meant}", at=pattern.location)
    problems.raise_any()


def _has_a_match(root: Path, pattern: str, places: Mapping[str, str]) -> bool:
    """Return whether a pattern matches a file, or may have done so when this sdist was made."""
    if WorkingTree(root, scopes=()).is_sdist:
        return True
    return any(map(matcher([pattern]), _names_to_match(present_files(root), places)))


def _names_to_match(paths: Collection[str], places: Mapping[str, str]) -> list[str]:
    """Return all paths for an sdist. For a wheel, return those in packages, by both their names."""
    if not places:
        return list(paths)
    names = []
    for package, place in places.items():
        for path in paths:
            if f"{path}/".startswith(f"{package}/"):
                names += [path, place + path.removeprefix(package)]
    return names
