"""Groups words into options, and options into configs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wheelkiln.config.resolve import MAX_USES_DEPTH
from wheelkiln.errors import ConfigError, Located, Location
from wheelkiln.migrate.bazelrc.reading import BUILD_COMMANDS, Leftover, Line

UNCONDITIONAL = ""
MAX_EXPANDED = 200_000

_SHORT = {"-c": "--compilation_mode", "-j": "--jobs"}
_TAKES_A_VALUE = re.compile(
    "--(config|compilation_mode|cpu|strip|jobs|define|per_file_copt|repo_env|test_env"
    "|(host_)?(copt|conlyopt|cxxopt|linkopt|action_env))"
)
_BY_PLATFORM = "enable_platform_specific_config"


class Option(NamedTuple):
    name: str
    value: str | None
    location: Location

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value}"

    def leftover(self, reason: str) -> Leftover:
        return Leftover(str(self), self.location, reason)


def switch(option: Option) -> bool | None:
    """None for a value that Bazel does not take as a boolean."""
    if option.name.startswith("--no"):
        return False if option.value is None else None
    value = (option.value if option.value is not None else "1").lower()
    is_true = value in ("1", "true", "t", "yes", "y")
    return is_true if is_true or value in ("0", "false", "f", "no", "n") else None


class Configs:
    """Each config's own options, without those that name a missing config or close a cycle."""

    def __init__(self, lines: Sequence[Line]) -> None:
        words: dict[str, list[Located]] = defaultdict(list)
        for line in sorted(lines, key=lambda line: BUILD_COMMANDS.index(line.command)):
            words[line.config] += line.words
        self.leftovers: dict[str, list[Leftover]] = defaultdict(list)
        self.own = {name: list(self._options(name, listed)) for name, listed in words.items()}
        self._expanded: dict[str, list[Option]] = {}
        self._budget = MAX_EXPANDED
        for name in self.own:
            self.own[name] = self._with_platform(name)
        for name in self.own:
            self.expanded(name)

    def expanded(self, name: str, chain: tuple[str, ...] = ()) -> list[Option]:
        """As in Bazel: in place, and again each time that a config is named."""
        if name not in self._expanded:
            flat, sound = [], []
            for option in self.own.get(name, ()):
                if option.name != "--config":
                    flat.append(option)
                elif fault := self._fault(option, (*chain, name)):
                    self.leftovers[name].append(option.leftover(f"is broken: {fault}"))
                    continue
                else:
                    flat += (used := self.expanded(option.value or "", (*chain, name)))
                    self._spend(len(used) + 1, option)
                sound.append(option)
            self._expanded[name] = flat
            if name in self.own:
                self.own[name] = sound
        return self._expanded[name]

    def uses(self, name: str) -> list[str]:
        return list(dict.fromkeys(o.value or "" for o in self.own[name] if o.name == "--config"))

    def _fault(self, option: Option, chain: tuple[str, ...]) -> str:
        if not option.value or option.value not in self.own:
            return "no such config has options for `bazel build`"
        if len(chain) >= MAX_USES_DEPTH:
            message = f"configs go deeper than the limit of {MAX_USES_DEPTH}."
            raise ConfigError(message, at=option.location)
        return "the configs name each other" if option.value in chain else ""

    def _spend(self, count: int, option: Option) -> None:
        self._budget -= count
        if self._budget < 0:
            message = f"configs expand past the limit of {MAX_EXPANDED:,} options."
            raise ConfigError(message, at=option.location)

    def _options(self, config: str, words: list[Located]) -> Iterator[Option]:
        rest = iter(words)
        for text, location in rest:
            name, equals, value = _SHORT.get(text, text).partition("=")
            if text == "--":
                targets = " ".join(word.text for word in rest)
                self.leftovers[config].append(
                    Leftover(f"-- {targets}", location, "names Bazel targets")
                )
            elif _TAKES_A_VALUE.fullmatch(name) and not equals:
                following = next(rest, None)
                option = Option(name, following.text if following else None, location)
                if not following or (name == "--config" and config != UNCONDITIONAL):
                    self.leftovers[config].append(option.leftover("is broken: it needs =VALUE"))
                else:
                    yield option
            else:
                yield Option(name, value if equals else None, location)

    def _with_platform(self, name: str) -> list[Option]:
        """The last such switch counts, and stands for --config=linux."""
        options = self.own[name]
        spellings = (f"--{_BY_PLATFORM}", f"--no{_BY_PLATFORM}")
        switches = [index for index, option in enumerate(options) if option.name in spellings]
        if not switches:
            return options
        last = options[switches[-1]]
        if name != UNCONDITIONAL and any(
            o.name.endswith(_BY_PLATFORM) or o[:2] == ("--config", "linux")
            for o in self.own.get(UNCONDITIONAL, ())
        ):
            self.leftovers[name].append(
                last.leftover("cannot change what the unconditional lines did")
            )
        elif switch(last) and "linux" in self.own:
            options[switches.pop()] = Option("--config", "linux", last.location)
        return [option for index, option in enumerate(options) if index not in switches]
