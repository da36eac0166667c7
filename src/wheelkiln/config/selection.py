"""What the user asked to build: a variant, configs and single settings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from wheelkiln.errors import ConfigError, listing, suggestion

DEFAULT_VARIANT = "default"
CUSTOM = "custom"
_CONFIG_SETTINGS = ("variant", "config", "set")


class Selection(NamedTuple):
    variant: str | None = None
    configs: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()

    @classmethod
    def of(cls, variants: Sequence[str], configs: Sequence[str], sets: Sequence[str]) -> Self:
        if len(set(variants)) > 1:
            message = f"One build takes one variant, not {listing(variants)}."
            raise ConfigError(message, "Build each in turn.")
        return cls(variants[0] if variants else None, tuple(configs), tuple(sets))

    @classmethod
    def from_config_settings(cls, given: Mapping[str, str | list[str]]) -> Self:
        for key in given:
            if key not in _CONFIG_SETTINGS:
                hint = suggestion(key, _CONFIG_SETTINGS)
                raise ConfigError(f"{key} is not a config setting of wheelkiln.", hint)
        values = (given.get(key, []) for key in _CONFIG_SETTINGS)
        return cls.of(*([value] if isinstance(value, str) else value for value in values))

    @property
    def name(self) -> str:
        """Names the directories of a build, so an experiment never replaces a release wheel."""
        custom = (CUSTOM,) if self.sets else ()
        return "+".join((self.variant or DEFAULT_VARIANT, *self.configs, *custom))

    def arguments(self) -> list[str]:
        """The same selection, for the command line."""
        return [f"--{key}={v}" for key, values in self.config_settings().items() for v in values]

    def config_settings(self) -> dict[str, list[str]]:
        """The same selection, for the backend's hooks."""
        variant = [self.variant] if self.variant else []
        settings = {"variant": variant, "config": list(self.configs), "set": list(self.sets)}
        return {key: values for key, values in settings.items() if values}
