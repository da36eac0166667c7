"""What the user asked to build: a variant, configs and single settings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from wheelkiln.errors import ConfigError, listing, suggestion

DEFAULT_VARIANT = "default"
CUSTOM = "custom"  # It ends the name of any selection that has a --set.
_CONFIG_SETTINGS = ("variant", "config", "set")


class Selection(NamedTuple):
    """A selection holds the --variant, --config and --set options of one build."""

    variant: str | None = None
    configs: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()  # each as it was typed, such as mode=dbg

    @classmethod
    def of(cls, variants: Sequence[str], configs: Sequence[str], sets: Sequence[str]) -> Self:
        """Return the selection for these options. Raise ConfigError if they name two variants."""
        if len(set(variants)) > 1:
            message = f"One build takes one variant, not {listing(variants)}."
            raise ConfigError(message, "Build each in turn.")
        variant = variants[0] if variants else None
        return cls(variant, tuple(configs), tuple(sets))

    @classmethod
    def from_config_settings(cls, given: Mapping[str, str | list[str]]) -> Self:
        """Return the selection in a build hook's config settings, as from `pip -C variant=cuda`.

        Raise ConfigError for any key but variant, config and set.
        """
        for key in given:
            if key not in _CONFIG_SETTINGS:
                hint = suggestion(key, _CONFIG_SETTINGS)
                raise ConfigError(f"{key} is not a config setting of wheelkiln.", hint)
        return cls.of(
            variants=_as_list(given.get("variant", [])),
            configs=_as_list(given.get("config", [])),
            sets=_as_list(given.get("set", [])),
        )

    @property
    def name(self) -> str:
        """Return the name of this build's directories, such as default or cuda+dbg+custom.

        Each option shows in it, so that an experiment never replaces a release wheel.
        """
        parts = [self.variant or DEFAULT_VARIANT, *self.configs]
        if self.sets:
            parts.append(CUSTOM)
        return "+".join(parts)

    def arguments(self) -> list[str]:
        """Return the options that make this selection on the command line, such as --config=dbg."""
        arguments = []
        for option, values in self.config_settings().items():
            for value in values:
                arguments.append(f"--{option}={value}")
        return arguments

    def config_settings(self) -> dict[str, list[str]]:
        """Return the config settings that make this selection in a hook of the build backend."""
        config_settings = {}
        if self.variant:
            config_settings["variant"] = [self.variant]
        if self.configs:
            config_settings["config"] = list(self.configs)
        if self.sets:
            config_settings["set"] = list(self.sets)
        return config_settings


def _as_list(value: str | list[str]) -> list[str]:
    """Return a config setting's values. Frontends pass one as text, and several as a list."""
    return [value] if isinstance(value, str) else value
