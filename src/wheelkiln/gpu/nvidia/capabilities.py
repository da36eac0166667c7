"""One model for every spelling of a compute capability."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.gpu.nvidia import models

# These stand for lists that only the machine or the toolkit can give.
KEYWORDS = ("all", "all-major", "native")

_NUMBER = r"(?P<number>[1-9][0-9]{1,2})(?P<suffix>[af]?)"
_DOTTED = r"(?P<number>[1-9][0-9]?\.[0-9])(?P<suffix>[af]?)"
# Each spelling, with whether it means machine code and whether it means PTX.
_SPELLINGS = (
    (f"sm_?{_NUMBER}", True, False),
    (f"compute_?{_NUMBER}", True, True),
    (f"ptx_?{_NUMBER}", False, True),
    (_DOTTED, True, False),
    (rf"{_DOTTED}\+ptx", True, True),
    (f"{_NUMBER}-real", True, False),
    (f"{_NUMBER}-virtual", False, True),
    (_NUMBER, True, True),
)
_OLDEST_NUMBER = 20
_FIRST_WITH_SUFFIX = {"": 0, "a": 90, "f": 100}


class Code(NamedTuple):
    """One kind of GPU code: machine code (SASS) or PTX, for one capability such as 90a."""

    number: int
    suffix: str = ""
    is_ptx: bool = False

    @property
    def architecture(self) -> str:
        return f"{self.number}{self.suffix}"

    @property
    def gpus(self) -> tuple[int, ...]:
        """Those that it is named after. It may run on more."""
        return (self.number,)

    def __str__(self) -> str:
        return f"{'ptx' if self.is_ptx else 'sm'}_{self.architecture}"


def dotted(number: int) -> str:
    return f"{number // 10}.{number % 10}"


def split(text: str) -> list[str]:
    return [word for word in re.split(r"[\s,;]+", text) if word]


def parse(words: Iterable[str], location: Location | None = None) -> tuple[Code, ...]:
    """The code that `words` ask for, sorted by number."""
    problems = Problems()
    codes: set[Code] = set()
    for word in words:
        with problems.gathering():
            codes.update(_parse_word(word, location))
    problems.raise_any()
    return tuple(sorted(codes))


def spell(codes: Iterable[Code]) -> tuple[str, ...]:
    """The canonical list: SASS and PTX of one capability are joined as `compute_NN`."""
    present = set(codes)
    names = (
        f"compute_{code.architecture}"
        if code._replace(is_ptx=not code.is_ptx) in present
        else str(code)
        for code in sorted(present)
    )
    return tuple(dict.fromkeys(names))


def canonical(words: Iterable[str], location: Location | None = None) -> tuple[str, ...]:
    """Like `spell(parse(words))`, but keywords are kept, at the end."""
    words = list(words)
    keywords = sorted({word.lower() for word in words}.intersection(KEYWORDS))
    return (*spell(parse((w for w in words if w.lower() not in KEYWORDS), location)), *keywords)


def _parse_word(word: str, location: Location | None) -> list[Code]:
    for pattern, has_sass, has_ptx in _SPELLINGS:
        match = re.fullmatch(pattern, word.lower())
        if match and (number := int(match["number"].replace(".", ""))) >= _OLDEST_NUMBER:
            suffix = match["suffix"]
            if number < _FIRST_WITH_SUFFIX[suffix]:
                first = dotted(_FIRST_WITH_SUFFIX[suffix])
                message = f"{word} does not exist: the suffix {suffix} starts at {first}."
                raise ConfigError(message, f"Write sm_{number}.", at=location)
            kinds = [False] * has_sass + [True] * has_ptx
            return [Code(number, suffix, is_ptx) for is_ptx in kinds]
    raise ConfigError(f"{word!r} is not a compute capability.", _hint_for(word), at=location)


def _hint_for(word: str) -> str:
    for number, names in models.NAMES.items():
        if word.upper() in names.upper().split(", "):
            return f"That GPU has {dotted(number)}: write that."
    return (
        "Write sm_80 or 8.0 for machine code, compute_90 or 9.0+PTX to add PTX,"
        " or ptx_90 for PTX alone."
    )


def spelled_as(codes: tuple[Code, ...], sass: str, both: str, ptx: str) -> Iterator[str]:
    """In another tool's forms, where {n} is 86, {d} is 8.6 and {s} is a suffix."""
    for number, suffix in dict.fromkeys(code[:2] for code in codes):
        kinds = {code.is_ptx for code in codes if code[:2] == (number, suffix)}
        form = both if len(kinds) == 2 else ptx if True in kinds else sass
        yield form.format(n=number, s=suffix, d=dotted(number))
