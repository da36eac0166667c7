"""Writes each of Bazel's configs as a file that gives the same final values."""

import json
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from typing import NamedTuple

from wheelkiln.console import printable
from wheelkiln.migrate.bazelrc.meaning import Meaningless, Values, as_settings, meaning, merged
from wheelkiln.migrate.bazelrc.options import UNCONDITIONAL, Configs, Option
from wheelkiln.migrate.bazelrc.reading import Leftover, Reader

_FILE_NAME = re.compile(r"(?a)\w[\w.+-]{0,100}")


class Converted(NamedTuple):
    uses: list[str]
    values: Values
    is_flattened: bool = False


class Import(NamedTuple):
    files: dict[str, str]  # by config
    leftovers: list[Leftover]
    flattened: list[str]
    base: str  # the config with the unconditional lines, if there are any


class _Converter:
    def __init__(self, configs: Configs) -> None:
        self._configs = configs
        self._meanings: dict[Option, Values] = {}
        for name, options in configs.own.items():
            for option in (option for option in options if option.name != "--config"):
                try:
                    self._meanings[option] = meaning(option)
                except Meaningless as reason:
                    configs.leftovers[name].append(option.leftover(str(reason)))
        self.done: dict[str, Converted] = {}
        self._base = self._values(configs.expanded(UNCONDITIONAL))

    def convert(self, name: str) -> Converted:
        """`uses` is kept where our order (each config once, before the user's own) agrees."""
        if name not in self.done:
            uses, wanted = self._configs.uses(name), self._values(self._configs.expanded(name))
            for used in uses:
                self.convert(used)
            self.done[name] = Converted(uses, self._values(self._configs.own[name]))
            if uses and not self._agrees(name, wanted):
                self.done[name] = Converted([], wanted, is_flattened=True)
        return self.done[name]

    def _agrees(self, name: str, wanted: Values) -> bool:
        parts = list(self._applied(name, set()))
        if not all(_FILE_NAME.fullmatch(used) for used in self.done[name].uses):
            return False
        if merged(map(as_settings, parts)) != as_settings(wanted):
            return False
        if name == UNCONDITIONAL:
            # Named again later, a config that has been applied would not add its flags again.
            used = merged(parts[:-1])
            return not any(isinstance(value, list) for value in used.values())
        in_base = self._reach(UNCONDITIONAL)
        after_base = (self._base, *self._applied(name, in_base - {name}))
        return merged(after_base) == merged((self._base, wanted))

    def _applied(self, name: str, seen: set[str]) -> Iterator[Values]:
        if name not in seen:
            seen.add(name)
            for used in self.done[name].uses:
                yield from self._applied(used, seen)
            yield self.done[name].values

    def _reach(self, name: str) -> set[str]:
        reached, queue = set[str](), [name] if name in self._configs.own else []
        for current in queue:
            new = set(self._configs.uses(current)) - reached
            reached |= new
            queue += new
        return reached

    def _values(self, options: Iterable[Option]) -> Values:
        return merged(self._meanings.get(option, {}) for option in options)


def convert(reader: Reader, built_in: Set[str]) -> Import:
    configs = Configs(reader.lines)
    converter = _Converter(configs)
    base = "bazelrc"
    while base in configs.own:
        base += "_"
    files, general = {}, list(reader.leftovers)
    for name in configs.own:
        converted = converter.convert(name)
        if _FILE_NAME.fullmatch(name):
            files[name] = _render(converted, configs.leftovers[name], replaces=name in built_in)
        elif name != UNCONDITIONAL:
            with suppress(IndexError):
                general.append(
                    Leftover(f"build:{name}", configs.own[name][0].location, "cannot name a file")
                )
    if general or UNCONDITIONAL in configs.own:
        converted = converter.done.get(UNCONDITIONAL, Converted([], {}))
        files[base] = _render(
            converted, [*configs.leftovers[UNCONDITIONAL], *general], replaces=False
        )
    leftovers = [*general, *(item for listed in configs.leftovers.values() for item in listed)]
    flattened = [
        name or base for name, converted in converter.done.items() if converted.is_flattened
    ]
    return Import(
        files, sorted(leftovers, key=lambda item: item.location), flattened, base * (base in files)
    )


def _render(converted: Converted, leftovers: list[Leftover], *, replaces: bool) -> str:
    keys = {
        **({"replace": True} if replaces else {}),
        **({"uses": converted.uses} if converted.uses else {}),
        **as_settings(converted.values),
    }
    lines = ["# Imported from a .bazelrc."]
    if converted.is_flattened:
        lines.append("# The configs that it names are written out, to keep Bazel's order.")
    lines += (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
    if leftovers:
        lines.append("\n# Not carried over:")
        lines += (f"#   {printable(f'{x.location}: {x.text}  ({x.reason})')}" for x in leftovers)
    return "\n".join(lines) + "\n"
