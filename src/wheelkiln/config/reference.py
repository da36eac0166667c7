"""The JSON Schemas and the reference page, made from the declarations."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from wheelkiln.config import sections, settings, targets, values
from wheelkiln.config.catalogue import Catalogue
from wheelkiln.config.environment import VARIABLES
from wheelkiln.config.explanation import plain
from wheelkiln.config.layers import CONFIG_FILE, VARIANT
from wheelkiln.config.project import PROJECT_FILE
from wheelkiln.config.shapes import Field, Record, Schema


def generated_files() -> dict[str, str]:
    """Contents by path in the repository."""
    return {
        "docs/reference.md": _page(),
        "docs/schema/wheelkiln.schema.json": _schema("wheelkiln.yaml", PROJECT_FILE.schema()),
        "docs/schema/config.schema.json": _schema("A wheelkiln config", CONFIG_FILE.schema()),
    }


def _schema(title: str, body: Schema) -> str:
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
    return json.dumps(head | body, indent=1) + "\n"


def _page() -> str:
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
        "Keys of a `per_file` rule": _fields(values.FileRules.record.fields),
        "Keys of a config, beside settings": _fields(CONFIG_FILE.own_fields),
        "Keys of a variant, beside settings": _fields(VARIANT.own_fields),
        "Built-in configs": _built_in_configs(),
    }
    head = (
        "# Reference\n\n<!-- Written by scripts/generate_reference.py. -->\n\n"
        "Every key and setting. [Configs](configs.md) explains how they combine.\n"
    )
    return head + "".join(f"\n## {title}\n\n{body}\n" for title, body in parts.items())


def _setting_row(key: str) -> tuple[str, ...]:
    setting = settings.BY_KEY[key]
    default = plain(key, setting.default)
    shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`".replace('"', "")
    variables = ", ".join(f"`{name}`" for name, owner in VARIABLES.items() if owner is setting)
    return f"`{key}`", setting.shape.label, shown, setting.merge.value, variables, setting.doc


def _fields(fields: Mapping[str, Field]) -> str:
    rows = ((f"`{name}`", field.shape.label, field.doc) for name, field in fields.items())
    return _table(("Key", "Value", "Meaning"), rows)


def _built_in_configs() -> str:
    catalogue = Catalogue(Path(__file__).parent)
    files = (path for name in catalogue.names() for path in catalogue.files(name).values())
    return "\n\n".join(f"```yaml\n# {path.name}\n{path.read_text()}```" for path in files)


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ("---",) * len(heads), *rows))
