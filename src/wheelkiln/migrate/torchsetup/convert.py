"""Joins what a setup.py builds without CUDA and with it into targets and settings."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from wheelkiln.errors import ConfigError, Location
from wheelkiln.gpu.nvidia import capabilities, dialects
from wheelkiln.migrate.setuppy import parse_setup_py
from wheelkiln.migrate.survey import as_globs
from wheelkiln.migrate.torchsetup import metadata
from wheelkiln.migrate.torchsetup.conversion import TARGET_KEYS, UNREADABLE, Converted
from wheelkiln.migrate.torchsetup.expressions import EndlessError
from wheelkiln.migrate.torchsetup.tracing import OF_TORCH, Leftover, Trace, exported_by, mentions
from wheelkiln.migrate.torchsetup.values import Unknown

Keys = dict[str, list[str]]


class ConvertedSetup(NamedTuple):
    extensions: dict[str, dict[str, Keys]]  # by name, and by condition: "", cuda or not cuda
    settings: dict[str, str | list[str]]
    metadata: dict[str, Any]  # keys of [project]
    requirements: list[str]
    leftovers: list[Leftover]


def convert_setup(root: Path, files: Sequence[str]) -> ConvertedSetup | None:
    """Convert setup.py to targets and settings. Return None unless it uses torch's extensions."""
    tree, root = parse_setup_py(root), root.resolve()
    if not tree or not _uses_torch(tree):
        return None
    traces = [_traced(root, tree, has_cuda) for has_cuda in (False, True)]
    leftovers = [*_unreached(tree, traces)]
    cpu, cuda = (_converted(root, trace, leftovers) for trace in traces)
    for each in (*cpu.values(), *cuda.values()):
        each.keys["sources"] = as_globs(each.keys["sources"], files)
    extensions = {name: _by_condition(cpu.get(name), cuda.get(name)) for name in cpu | cuda}
    settings = _settings([*cpu.values(), *cuda.values()], leftovers)
    if gpus := _exported_gpus(tree, traces[1], leftovers):
        settings.setdefault("cuda.capabilities", gpus)  # For torch too, nvcc's flags come first.
    requirements = list(_requirements(traces[0].setup.get("install_requires") or [], leftovers))
    table, left = metadata.table(traces[0].setup, files)
    leftovers += (_left_of_setup(traces[0], argument) for argument in left)
    return ConvertedSetup(extensions, settings, table, requirements, sorted(set(leftovers)))


def _left_of_setup(trace: Trace, argument: str) -> Leftover:
    if isinstance(value := trace.setup[argument], Unknown):
        return Leftover.of(value.node, UNREADABLE)
    reason = "is left out: state it under [project] in pyproject.toml"
    return Leftover(getattr(value, "line", trace.setup_line), argument, reason)


def _exported_gpus(tree: ast.Module, trace: Trace, leftovers: list[Leftover]) -> list[str]:
    gpus: list[str] = []
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.stmt)):
        if not (export := exported_by(node)):
            continue
        if export[0] != "TORCH_CUDA_ARCH_LIST":
            leftovers.append(Leftover.of(node, "is left out: the setting env sets a variable"))
            continue
        found: tuple[str, ...] = ()
        if isinstance(value := trace.exported.get(node), str):
            with suppress(ConfigError):
                found = dialects.torch(value, Location("setup.py"))
        if not found:
            leftovers.append(Leftover.of(node, "is left out: list the GPUs in cuda.capabilities"))
        gpus += found
    return list(capabilities.canonical(gpus))


def _requirements(stated: Any, leftovers: list[Leftover]) -> Iterator[str]:
    for item in stated if isinstance(stated, list | tuple) else [stated]:
        if isinstance(item, Unknown):
            leftovers.append(Leftover.of(item.node, UNREADABLE))
            continue
        try:
            yield str(Requirement(str(item)))
        except InvalidRequirement:
            reason = "is left out: it is not one requirement"
            leftovers.append(Leftover(getattr(item, "line", 1), str(item), reason))


def _uses_torch(tree: ast.Module) -> bool:
    imported = (node.name for node in ast.walk(tree) if isinstance(node, ast.alias))
    return mentions([tree], *OF_TORCH) or any(name in OF_TORCH for name in imported)


def _traced(root: Path, tree: ast.Module, has_cuda: bool) -> Trace:
    trace = Trace(root, has_cuda)
    try:
        trace.follow(tree.body)
    except (EndlessError, RecursionError):
        trace.extensions.clear()
        trace.leftovers.append(Leftover(1, "setup.py", "takes too many steps to be followed"))
    return trace


def _unreached(tree: ast.Module, traces: list[Trace]) -> Iterator[Leftover]:
    reached = {extension.node for trace in traces for extension in trace.extensions}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and node not in reached and mentions([node.func], *OF_TORCH):
            yield Leftover.of(node, "is left out: reading setup.py did not lead to it")
        elif isinstance(node, ast.ClassDef) and mentions(node.bases, "BuildExtension"):
            yield Leftover.of(node, "is left out: compare its commands with `wheelkiln plan`")


def _converted(root: Path, trace: Trace, leftovers: list[Leftover]) -> dict[str, Converted]:
    leftovers += trace.leftovers
    by_name: dict[str, Converted] = {}
    for extension in (e for e in trace.extensions if trace.has_cuda or e.kind != "CUDAExtension"):
        each = Converted(root, extension, trace.has_cuda)
        leftovers += each.leftovers
        first = by_name.get(each.name, each)
        if fault := each.fault() or (first.keys != each.keys and "is left out: its name is taken"):
            leftovers.append(Leftover.of(extension.node, fault))
        else:
            by_name[each.name] = each
    return by_name


def _by_condition(cpu: Converted | None, cuda: Converted | None) -> dict[str, Keys]:
    parts: dict[str, Keys] = {"": {}, "cuda": {}, "not cuda": {}}
    for key in TARGET_KEYS:
        without, with_cuda = (each.keys[key] if each else [] for each in (cpu, cuda))
        if key.endswith("opts"):  # The order of flags matters.
            pairs = zip(without, with_cuda, strict=False)
            both = [flag for flag, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
            lists = [both, with_cuda[len(both) :], without[len(both) :]]
        else:
            both = [item for item in without if item in with_cuda]
            lists = [both, *([i for i in own if i not in both] for own in (with_cuda, without))]
        for part, items in zip(parts.values(), lists, strict=True):
            part |= {key: items} if items else {}
    return {condition: keys for condition, keys in parts.items() if keys}


def _settings(converted: list[Converted], leftovers: list[Leftover]) -> dict[str, str | list[str]]:
    settings: dict[str, str | list[str]] = {
        key: value for each in converted for key, value in each.settings.items()
    }
    if gpus := [gpu for each in converted for gpu in each.capabilities]:
        settings["cuda.capabilities"] = list(capabilities.canonical(gpus))
    lists = [e.nvcc for e in converted if any(f.endswith(".cu") for f in e.keys["sources"])]
    options = [option for each in lists for option in each]
    uneven = [option for option in options if not all(option in each for each in lists)]
    reason = "is left out: cuda.copts is for all extensions, and not all of them have this flag"
    leftovers += (Leftover(option[0].line, " ".join(option), reason) for option in uneven)
    if shared := [word for each in lists[:1] for o in each if o not in uneven for word in o]:
        settings["cuda.copts"] = list(shared)
    return settings
