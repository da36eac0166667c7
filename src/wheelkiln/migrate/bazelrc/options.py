"""Groups the words of a .bazelrc into options, and the options into configs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wheelkiln.config.resolve import MAX_USES_DEPTH
from wheelkiln.errors import ConfigError, Located, Location
from wheelkiln.migrate.bazelrc.privacy import hide_secrets
from wheelkiln.migrate.bazelrc.reading import BUILD_COMMANDS, Leftover, Line

# The lines that name no config, as `build --copt=-O2` does not, are kept as a config of this name.
UNCONDITIONAL = ""
MAX_EXPANDED_OPTIONS = 200_000

_LONG_NAMES = {"-c": "--compilation_mode", "-j": "--jobs"}
# The options whose value may also come as the next word.
_TAKES_A_VALUE = re.compile(
    "--(config|compilation_mode|cpu|strip|jobs|define|per_file_copt|repo_env|test_env"
    "|(remote|remote_cache|remote_exec|remote_downloader|bes)_header"
    "|(host_)?(copt|conlyopt|cxxopt|linkopt|action_env))"
)
# With this switch on, Bazel applies the config that is named after the operating system.
_PLATFORM_SWITCH = "enable_platform_specific_config"


class Option(NamedTuple):
    """One option of Bazel's, such as --copt=-O2."""

    name: str  # with its dashes
    value: str | None
    location: Location

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value}"

    def as_leftover(self, reason: str) -> Leftover:
        """Return the record that this option is not converted, and why."""
        return Leftover(hide_secrets(str(self)), self.location, reason)

    def as_boolean(self) -> bool | None:
        """Read the option as a switch: --x and --x=yes are on, --nox and --x=0 are off.

        Return None for a value that Bazel does not take as a boolean.
        """
        if self.name.startswith("--no"):
            return False if self.value is None else None
        if self.value is None or self.value.lower() in ("1", "true", "t", "yes", "y"):
            return True
        if self.value.lower() in ("0", "false", "f", "no", "n"):
            return False
        return None


class Configs:
    """The configs that the lines of a .bazelrc define.

    `own_options` has each one's options as they are written. What is broken, such as a --config
    that names a missing config or closes a cycle, is among its `leftovers` instead.
    """

    def __init__(self, lines: Sequence[Line]) -> None:
        self.own_options: dict[str, list[Option]] = {}
        self.leftovers: dict[str, list[Leftover]] = defaultdict(list)
        self._expansions: dict[str, list[Option]] = {}
        self._expanded_option_count = 0

        words_by_config: dict[str, list[Located]] = defaultdict(list)
        for line in sorted(lines, key=lambda line: BUILD_COMMANDS.index(line.command)):
            words_by_config[line.config] += line.words
        for name, words in words_by_config.items():
            self.own_options[name] = self._parse_options(name, words)
        for name in self.own_options:
            self.own_options[name] = self._resolve_platform_switch(name)
        for name in self.own_options:
            self.expand(name)  # This finds the broken uses of --config, and takes them out.

    def expand(self, name: str, callers: tuple[str, ...] = ()) -> list[Option]:
        """Return a config's options, with each --config replaced by the options that it names.

        As in Bazel, that happens in place, and again each time that a config is named.
        `callers` are the configs whose expansion led here. A broken --config becomes a leftover.
        """
        if name in self._expansions:
            return self._expansions[name]
        chain = (*callers, name)
        expansion = []
        valid_options = []
        for option in self.own_options.get(name, ()):
            if option.name == "--config":
                fault = self._find_config_fault(option, chain)
                if fault:
                    self.leftovers[name].append(option.as_leftover(f"is broken: {fault}"))
                    continue
                used_options = self.expand(option.value or "", chain)
                expansion += used_options
                self._count_against_limit(len(used_options) + 1, option.location)
            else:
                expansion.append(option)
            valid_options.append(option)

        self._expansions[name] = expansion
        if name in self.own_options:
            self.own_options[name] = valid_options
        return expansion

    def list_used_configs(self, name: str) -> list[str]:
        """Return the configs that one names directly with --config, in order and each once."""
        options = self.own_options[name]
        names = [option.value or "" for option in options if option.name == "--config"]
        return list(dict.fromkeys(names))

    def _find_config_fault(self, option: Option, chain: tuple[str, ...]) -> str | None:
        """Return why a --config=NAME cannot be expanded, or None if it can.

        `chain` has the configs that are being expanded. Raise ConfigError if it is too long.
        """
        if not option.value or option.value not in self.own_options:
            return "no such config has options for `bazel build`"
        if len(chain) >= MAX_USES_DEPTH:
            message = f"configs go deeper than the limit of {MAX_USES_DEPTH}."
            raise ConfigError(message, at=option.location)
        if option.value in chain:
            return "the configs name each other"
        return None

    def _count_against_limit(self, option_count: int, location: Location) -> None:
        """Add to the number of options that --config has brought in. Raise past the limit.

        Configs that each name the next one twice would double it at every step.
        """
        self._expanded_option_count += option_count
        if self._expanded_option_count > MAX_EXPANDED_OPTIONS:
            message = f"configs expand past the limit of {MAX_EXPANDED_OPTIONS:,} options."
            raise ConfigError(message, at=location)

    def _parse_options(self, config: str, words: list[Located]) -> list[Option]:
        """Return the options that a config's words make up, and record the rest as leftovers."""
        options = []
        remaining_words = iter(words)
        for word in remaining_words:
            if word.text == "--":
                targets = " ".join(target.text for target in remaining_words)
                leftover = Leftover(f"-- {targets}", word.location, "names Bazel targets")
                self.leftovers[config].append(leftover)
                break

            name, equals_sign, value = _LONG_NAMES.get(word.text, word.text).partition("=")
            if equals_sign:
                options.append(Option(name, value, word.location))
            elif not _TAKES_A_VALUE.fullmatch(name):
                options.append(Option(name, None, word.location))
            else:
                next_word = next(remaining_words, None)
                option = Option(name, next_word.text if next_word else None, word.location)
                # Inside a config, Bazel takes only --config=NAME, and not --config NAME.
                needs_equals_sign = name == "--config" and config != UNCONDITIONAL
                if next_word and not needs_equals_sign:
                    options.append(option)
                else:
                    self.leftovers[config].append(option.as_leftover("is broken: it needs =VALUE"))
        return options

    def _resolve_platform_switch(self, config: str) -> list[Option]:
        """Return a config's options without --[no]enable_platform_specific_config.

        Only the last such switch counts. If it is on, --config=linux takes its place.
        """
        options = list(self.own_options[config])
        spellings = (f"--{_PLATFORM_SWITCH}", f"--no{_PLATFORM_SWITCH}")
        positions = [index for index, option in enumerate(options) if option.name in spellings]
        if not positions:
            return options

        last_position = positions[-1]
        switch = options[last_position]
        if config != UNCONDITIONAL and self._is_platform_decided_for_all():
            reason = "cannot change what the unconditional lines did"
            self.leftovers[config].append(switch.as_leftover(reason))
        elif switch.as_boolean() and "linux" in self.own_options:
            options[last_position] = Option("--config", "linux", switch.location)
        return [option for option in options if option.name not in spellings]

    def _is_platform_decided_for_all(self) -> bool:
        """Return whether the unconditional lines have the platform switch, or --config=linux."""
        for option in self.own_options.get(UNCONDITIONAL, ()):
            if option.name.endswith(_PLATFORM_SWITCH):
                return True
            if option.name == "--config" and option.value == "linux":
                return True
        return False
