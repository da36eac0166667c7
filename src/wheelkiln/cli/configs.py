"""`configs` and `explain`: what can be selected, and what a selection means."""

import json
from collections.abc import Iterator
from typing import Any

from wheelkiln import console
from wheelkiln.cli.options import Options, Parser, selections_of
from wheelkiln.config import Project, load_project, texts
from wheelkiln.config.explanation import explanation
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline.cell import resolve_cell


def define_configs(parser: Parser) -> None:
    parser.add_json()
    parser.runs(_configs, "configs", "configs --json")


def define_explain(parser: Parser) -> None:
    parser.add_selection()
    parser.add_json()
    parser.runs(_explain, "explain --config cuda_clang", "explain --variant cuda --set mode=dbg")


def _configs(options: Options) -> None:
    project = load_project(options.root)
    listed = {
        "configs": [_config_entry(project, name) for name in project.catalogue.names()],
        "variants": [
            {
                "name": name,
                "description": layer.description,
                "uses": texts(layer.uses),
                "matrix": layer.group or None,
            }
            for name, layer in project.variants.items()
        ],
    }
    if options.json:
        console.result_json(listed)
        return
    for heading, entries in listed.items():
        console.result(f"{heading}:")
        for entry in entries:
            uses = f"(uses {', '.join(entry['uses'])})" if entry["uses"] else ""
            summary = f"{entry['description']} {uses}".strip()
            console.result(f"  {entry['name']:<16} {summary}".rstrip())


def _config_entry(project: Project, name: str) -> dict[str, Any]:
    try:
        layers = project.catalogue.layers(name, None)
    except ConfigError as error:
        # Projects keep unrelated YAML in configs/, which is an error only when selected.
        summary = f"(not a usable config: {error.problems[0].location})"
        return {"name": name, "description": summary, "uses": [], "usable": False}
    return {
        "name": name,
        "description": layers[-1].description or layers[0].description,
        "uses": [used.text for layer in layers for used in layer.uses],
        "usable": True,
        "files": list(project.catalogue.files(name))[-len(layers) :],
    }


def _explain(options: Options) -> None:
    project = load_project(options.root)
    cells = [resolve_cell(project, selection) for selection in selections_of(options, project)]
    explained = {cell.selection.variant: explanation(cell.settings) for cell in cells}
    first, *others = explained.values()
    if options.json:
        console.result_json({"variants": explained} if others else first)
    elif others:
        parts = ((f"variant: {name}", *_explanation_lines(e)) for name, e in explained.items())
        console.result("\n\n".join(map("\n".join, parts)))
    else:
        console.result("\n".join(_explanation_lines(first)))


def _explanation_lines(explained: dict[str, Any]) -> Iterator[str]:
    yield f"configs: {', '.join(explained['configs']) or 'none'}"
    for key, entry in explained["settings"].items():
        yield f"{key:<20} {_shown(entry['value']):<36} {', '.join(entry['origins']) or 'default'}"
        for lost in reversed(entry["overridden"]):
            yield f"{'  overrides':<20} {_shown(lost['value']):<36} {lost['origin']}"


def _shown(value: Any) -> str:
    if value in (None, [], {}):
        return "-"
    if isinstance(value, list):
        return " ".join(map(_shown, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
