"""What the user asked to build: a variant, configs and single settings."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from wheelkiln.errors import ConfigError, listing

DEFAULT_VARIANT = "default"
CUSTOM = "custom"


class Selection(NamedTuple):
    variant: str | None = None
    configs: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()

    @classmethod
    def of(cls, variants: Sequence[str], configs: Sequence[str], sets: Sequence[str]) -> Self:
        if len(set(variants)) > 1:
            raise ConfigError(
                f"One build takes one variant, not {listing(variants)}.",
                None,
                "Build each in turn.",
            )
        return cls(variants[0] if variants else None, tuple(configs), tuple(sets))

    @property
    def name(self) -> str:
        """Names the build and output folders, so an experiment never replaces a release wheel."""
        custom = (CUSTOM,) if self.sets else ()
        return "+".join((self.variant or DEFAULT_VARIANT, *self.configs, *custom))

    def config_settings(self) -> dict[str, list[str]]:
        """The same selection, for the backend's hooks."""
        variant = [self.variant] if self.variant else []
        settings = {"variant": variant, "config": list(self.configs), "set": list(self.sets)}
        return {key: values for key, values in settings.items() if values}
