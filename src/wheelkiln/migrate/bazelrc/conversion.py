"""Converts each of Bazel's configs to a file that gives the same final values.

Bazel expands a --config in place, each time that it is named. wheelkiln applies each config in
`uses` once, and before the settings of the config that names it. Where that would give other
values, the config is flattened: all that it names is written out in it.
"""

import json
import re
from collections.abc import Iterable, Set
from typing import NamedTuple

from wheelkiln.console import printable
from wheelkiln.migrate.bazelrc.options import UNCONDITIONAL, Configs, Option
from wheelkiln.migrate.bazelrc.reading import Bazelrc, Leftover
from wheelkiln.migrate.bazelrc.translation import (
    UntranslatableError,
    Values,
    join_environments,
    merge_values,
    translate_option,
)

# A config's name becomes that of a file, so it has to be fit for one.
_FILE_NAME = re.compile(r"(?a)\w[\w.+-]{0,100}")


class Conversion(NamedTuple):
    """The configs that a .bazelrc becomes, and what could not be converted."""

    files: dict[str, str]  # each config's YAML text, by its name
    leftovers: list[Leftover]  # in the order of their files and lines
    flattened: list[str]
    base: str | None  # the config with the unconditional lines, if one is written


class _ConvertedConfig(NamedTuple):
    """One config in wheelkiln's terms: the configs that it uses, and its own settings."""

    uses: list[str]
    values: Values
    is_flattened: bool = False


def convert_bazelrc(bazelrc: Bazelrc, built_in_names: Set[str]) -> Conversion:
    """Return the text of a config file for each config of a .bazelrc.

    The unconditional lines become a config too. One that has a name among `built_in_names` is
    marked as replacing wheelkiln's own. What is not converted stays in the files as comments.
    """
    configs = Configs(bazelrc.lines)
    converter = _Converter(configs)
    files = {}
    general_leftovers = list(bazelrc.leftovers)  # those that belong in no named config's file
    for name, options in configs.own_options.items():
        config = converter.convert(name)
        if _FILE_NAME.fullmatch(name):
            replaces = name in built_in_names
            files[name] = _render_config(config, configs.leftovers[name], replaces=replaces)
        elif name != UNCONDITIONAL and options:
            location = options[0].location
            general_leftovers.append(Leftover(f"build:{name}", location, "cannot name a file"))

    base_name = "bazelrc"
    while base_name in configs.own_options:
        base_name += "_"
    if general_leftovers or UNCONDITIONAL in configs.own_options:
        base = converter.converted.get(UNCONDITIONAL, _ConvertedConfig(uses=[], values={}))
        base_leftovers = configs.leftovers[UNCONDITIONAL] + general_leftovers
        files[base_name] = _render_config(base, base_leftovers, replaces=False)

    all_leftovers = list(general_leftovers)
    for leftovers in configs.leftovers.values():
        all_leftovers += leftovers
    flattened = []
    for name, config in converter.converted.items():
        if config.is_flattened:
            flattened.append(base_name if name == UNCONDITIONAL else name)
    return Conversion(
        files=files,
        leftovers=sorted(all_leftovers, key=lambda leftover: leftover.location),
        flattened=flattened,
        base=base_name if base_name in files else None,
    )


class _Converter:
    """Converts Bazel's configs one by one. Untranslatable options join the configs' leftovers."""

    def __init__(self, configs: Configs) -> None:
        self._configs = configs
        self._translations: dict[Option, Values] = {}
        self.converted: dict[str, _ConvertedConfig] = {}

        for name, options in configs.own_options.items():
            for option in options:
                if option.name == "--config":
                    continue
                try:
                    self._translations[option] = translate_option(option)
                except UntranslatableError as reason:
                    configs.leftovers[name].append(option.as_leftover(str(reason)))
        self._unconditional_values = self._values_after(configs.expand(UNCONDITIONAL))

    def convert(self, name: str) -> _ConvertedConfig:
        """Convert a config, after those that it names, and add them all to `converted`.

        It keeps those as `uses` if that gives the values that Bazel gives. If not, it is flattened.
        """
        if name in self.converted:
            return self.converted[name]
        uses = self._configs.list_used_configs(name)
        for used_name in uses:
            self.convert(used_name)

        own_values = self._values_after(self._configs.own_options[name])
        bazel_values = self._values_after(self._configs.expand(name))
        self.converted[name] = _ConvertedConfig(uses, own_values)
        if uses and not self._can_keep_uses(name, bazel_values):
            self.converted[name] = _ConvertedConfig(uses=[], values=bazel_values, is_flattened=True)
        return self.converted[name]

    def _can_keep_uses(self, name: str, bazel_values: Values) -> bool:
        """Return whether a converted config with its `uses` gives the values that Bazel gives.

        That must hold when it is applied alone, and also after the unconditional lines.
        """
        if not all(_FILE_NAME.fullmatch(used_name) for used_name in self.converted[name].uses):
            return False
        layers = self._list_layers(name, applied=set())
        values_alone = merge_values(join_environments(layer) for layer in layers)
        if values_alone != join_environments(bazel_values):
            return False

        if name == UNCONDITIONAL:
            # Named again later, a config that has been applied would not add its flags again.
            from_used_configs = merge_values(layers[:-1])
            adds_flags = any(isinstance(value, list) for value in from_used_configs.values())
            return not adds_flags

        # wheelkiln skips the configs that the unconditional lines have applied. Bazel does not.
        already_applied = self._find_configs_used_unconditionally() - {name}
        remaining_layers = self._list_layers(name, applied=already_applied)
        in_wheelkiln = merge_values([self._unconditional_values, *remaining_layers])
        in_bazel = merge_values([self._unconditional_values, bazel_values])
        return in_wheelkiln == in_bazel

    def _list_layers(self, name: str, applied: set[str]) -> list[Values]:
        """Return the settings that wheelkiln applies for a config: its `uses`, and then its own.

        The configs in `applied` are skipped, and each one that is listed is added to that set.
        """
        if name in applied:
            return []
        applied.add(name)
        layers = []
        for used_name in self.converted[name].uses:
            layers += self._list_layers(used_name, applied)
        layers.append(self.converted[name].values)
        return layers

    def _find_configs_used_unconditionally(self) -> set[str]:
        """Return the configs that the unconditional lines name, directly or through others."""
        if UNCONDITIONAL not in self._configs.own_options:
            return set()
        used_names = set()
        to_visit = [UNCONDITIONAL]
        while to_visit:
            for name in self._configs.list_used_configs(to_visit.pop()):
                if name not in used_names:
                    used_names.add(name)
                    to_visit.append(name)
        return used_names

    def _values_after(self, options: Iterable[Option]) -> Values:
        """Return the settings that the options give in turn, passing over the untranslated ones."""
        return merge_values(self._translations.get(option, {}) for option in options)


def _render_config(config: _ConvertedConfig, leftovers: list[Leftover], *, replaces: bool) -> str:
    """Return a config's YAML text, with the leftovers as comments at its end.

    `replaces` says that it takes the place of a built-in config of the same name.
    """
    keys: Values = {}
    if replaces:
        keys["replace"] = True
    if config.uses:
        keys["uses"] = config.uses
    keys.update(join_environments(config.values))

    lines = ["# Imported from a .bazelrc."]
    if config.is_flattened:
        lines.append("# The configs that it names are written out, to keep Bazel's order.")
    for key, value in keys.items():
        lines.append(f"{key}: {json.dumps(value, ensure_ascii=False)}")  # JSON is valid YAML.
    if leftovers:
        lines += ["", "# Not carried over:"]
    for leftover in leftovers:
        remark = printable(f"{leftover.location}: {leftover.text}  ({leftover.reason})")
        lines.append(f"#   {remark}")
    return "\n".join(lines) + "\n"
