"""Writes the manual's generated pages and the JSON Schemas from the code's declarations."""

import argparse
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from wheelkiln import cli
from wheelkiln.cli.options import Parser
from wheelkiln.config import sections, settings, targets, values, variables
from wheelkiln.config.catalogue import Catalogue
from wheelkiln.config.environment import VARIABLES
from wheelkiln.config.explanation import plain
from wheelkiln.config.layers import CONFIG_FILE
from wheelkiln.config.matrix import VARIANT
from wheelkiln.config.project import PROJECT_FILE
from wheelkiln.config.shapes import Field, Record, Schema
from wheelkiln.files import write_if_changed

REPOSITORY = Path(__file__).resolve().parent.parent
_NOTICE = "<!-- Written by scripts/generate_reference.py. -->"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if a file is out of date"
    )
    is_check = parser.parse_args().check
    stale = {
        name: text
        for name, text in generated_files().items()
        if not (path := REPOSITORY / name).exists() or path.read_bytes() != text.encode()
    }
    for name, text in stale.items():
        if is_check:
            print(f"{name} is out of date. Run scripts/generate_reference.py", file=sys.stderr)
        else:
            write_if_changed(REPOSITORY / name, text)
            print(f"Wrote {name}")
    return 1 if is_check and stale else 0


def generated_files() -> dict[str, str]:
    """Contents by path in the repository."""
    return {
        "docs/reference/commands.md": _commands_page(),
        "docs/reference/settings.md": _settings_page(),
        "docs/schema/wheelkiln.schema.json": _schema("wheelkiln.yaml", PROJECT_FILE.schema()),
        "docs/schema/config.schema.json": _schema("A wheelkiln config", CONFIG_FILE.schema()),
    }


def _schema(title: str, body: Schema) -> str:
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
    return json.dumps(head | _with_definitions(body), indent=1) + "\n"


def _with_definitions(body: Schema) -> Schema:
    """A long part that stands in several places, as each setting's does, is written once."""
    counts, names = Counter(map(json.dumps, _properties_in(body))), dict[str, str]()
    definitions: Schema = {}

    def shortened(part: Any, key: str = "") -> Any:
        if not isinstance(part, dict):
            return list(map(shortened, part)) if isinstance(part, list) else part
        text, short = json.dumps(part), {k: shortened(value, k) for k, value in part.items()}
        if counts[text] < 2 or len(text) < 100:
            return short
        if text not in names:
            names[text] = f"{key}-{len(names)}" if key in definitions else key
            definitions[names[text]] = short
        return {"$ref": f"#/definitions/{names[text]}"}

    return {**shortened(body), "definitions": definitions}


def _properties_in(part: Any) -> Iterator[Schema]:
    if isinstance(part, dict):
        yield from part.get("properties", {}).values()
        part = list(part.values())
    for inner in part if isinstance(part, list) else ():
        yield from _properties_in(inner)


def _settings_page() -> str:
    nested = {
        f"Keys of `{name}`": _fields(field.shape.fields)
        for name, field in PROJECT_FILE.fields.items()
        if isinstance(field.shape, Record)
    }
    parts = {
        "Keys of wheelkiln.yaml": _fields(PROJECT_FILE.fields),
        "Keys of a library or extension": _fields(targets.LIBRARY.fields),
        **{f"Keys of {name}": _fields(record.fields) for name, record in sections.NESTED.items()},
        **nested,
        "Settings": _table(
            ("Setting", "Value", "Default", "Merge", "Variable", "Meaning"),
            map(_setting_row, settings.BY_KEY),
        ),
        "Variables of the tools": _tool_variables(),
        "Keys of a `per_file` rule": _fields(values.FileRules.record.fields),
        "Keys of a config, beside settings": _fields(CONFIG_FILE.own_fields),
        "Keys of a variant, beside settings": _fields(VARIANT.own_fields),
        "Built-in configs": _built_in_configs(),
    }
    head = (
        f"# Keys and settings\n\n{_NOTICE}\n\n"
        "Every key of `wheelkiln.yaml` and of a config. Settings go under `defaults`, in a\n"
        "variant, in a config or after `--set`. See also [how to write values](values.md) and\n"
        "[how settings combine](../explanation/configs.md).\n"
    )
    return head + "".join(f"\n## {title}\n\n{body}\n" for title, body in parts.items())


def _setting_row(key: str) -> tuple[str, ...]:
    setting = settings.BY_KEY[key]
    default = plain(key, setting.default)
    shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`".replace('"', "")
    variables = ", ".join(f"`{name}`" for name, owner in VARIABLES.items() if owner is setting)
    return f"`{key}`", setting.shape.label, shown, setting.merge.value, variables, setting.doc


def _tool_variables() -> str:
    groups = (
        (variables.PLACES, "entries of `env`", "announced and recorded"),
        (variables.FLAGS, "entries of `env`", "refused"),
        (variables.BACKEND_PLACES, "the same, for other backends", "announced and recorded"),
        (variables.BACKEND_FLAGS, "the same, for other backends", "refused"),
        (variables.REMOVED, "removed, unless `env` has them", "removed too"),
    )
    rows = ((", ".join(f"`{name}`" for name in names), *rest) for names, *rest in groups)
    return _table(("Variables", "In a build", "In a release"), rows)


def _fields(fields: Mapping[str, Field]) -> str:
    rows = ((f"`{name}`", field.shape.label, field.doc) for name, field in fields.items())
    return _table(("Key", "Value", "Meaning"), rows)


def _built_in_configs() -> str:
    catalogue = Catalogue(Path(__file__).parent)  # A directory with no configs of its own.
    files = (path for name in catalogue.names() for path in catalogue.files(name).values())
    return "\n\n".join(f"```yaml\n# {path.name}\n{path.read_text()}```" for path in files)


def _commands_page() -> str:
    """Made from the parsers' actions: argparse's own help varies with the terminal and Python."""
    selection = Parser(add_help=False)
    selection.add_selection()
    shared = _option_rows(selection)
    overview = ((f"[`{name}`](#{name})", cli.summary(name)) for name in cli._COMMANDS)
    parts = [
        f"# Commands\n\n{_NOTICE}",
        "`wheelkiln COMMAND --help` prints the same options and examples. Exit codes are part of\n"
        "the [public API](public-api.md#exit-codes-and-output).",
        _table(("Command", "Does"), overview),
        "## Global options",
        "These go before the command, as in `wheelkiln -C examples/fastops wheel`.",
        _table(("Option", "Meaning"), _option_rows(cli._top_parser())),
        "## Selection options",
        "`SELECTION` below stands for these options, which\n"
        "[choose the settings](../explanation/configs.md#how-settings-combine) of a build.",
        _table(("Option", "Meaning"), shared),
    ]
    for name in cli._COMMANDS:
        parts += _command_parts(name, cli.summary(name), cli.command_parser(name), shared)
    return "\n\n".join(parts) + "\n"


def _command_parts(
    name: str, summary: str, parser: argparse.ArgumentParser, shared: list[tuple[str, str]]
) -> Iterator[str]:
    yield f"{'#' * (len(name.split()) + 1)} {name}"
    yield summary
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                child = action.choices[choice.dest]
                yield from _command_parts(
                    f"{name} {choice.dest}", _sentence(choice.help), child, shared
                )
            return
    rows = _option_rows(parser)
    if set(shared) <= set(rows):
        rows = [row for row in rows if row not in shared]
        rows.append(("`SELECTION`", "The [selection options](#selection-options)."))
    if rows:
        yield _table(("Argument", "Meaning"), rows)
    for group in parser._mutually_exclusive_groups:
        flags = " and ".join(f"`{action.option_strings[-1]}`" for action in group._group_actions)
        yield f"{flags} cannot be combined."
    examples = (line.strip() for line in parser.epilog.splitlines()[1:])
    yield "\n".join(("```sh", *examples, "```"))


def _option_rows(parser: argparse.ArgumentParser) -> list[tuple[str, str]]:
    return [
        (f"`{_spelling(action)}`", _meaning(action))
        for action in parser._actions
        if action.help != argparse.SUPPRESS and not isinstance(action, argparse._HelpAction)
    ]


def _spelling(action: argparse.Action) -> str:
    value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    forms = {0: "", "?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}
    return f"{', '.join(action.option_strings)} {forms.get(action.nargs, value)}".strip()


def _meaning(action: argparse.Action) -> str:
    if isinstance(action, argparse._VersionAction):  # Its help text is Python's own.
        return "Print wheelkiln's version."
    text = _sentence((action.help or "").replace("%%", "%"))
    if action.default and action.nargs != 0 and "default" not in text:
        default = f"{action.default:g}" if isinstance(action.default, float) else action.default
        text += f" The default is `{default}`."
    # Markdown would take dist/<selection>/ for an HTML tag.
    return re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "&lt;", text).strip()


def _sentence(text: str) -> str:
    """Only a plain first word gets a capital: a file name or an option keeps its spelling."""
    text = re.sub(r"^[a-z]+(?=[ ,;]|$)", lambda word: word[0].capitalize(), text)
    return text and f"{text.removesuffix('.')}."


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = (
        " | ".join(text.replace("|", r"\|") for text in row)
        for row in (heads, ("---",) * len(heads), *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)


if __name__ == "__main__":
    sys.exit(main())
