"""Renders a project's first wheelkiln.yaml. It is put together as text, to carry comments."""

import json
import re
from collections.abc import Sequence

from wheelkiln import console
from wheelkiln.config import Project
from wheelkiln.errors import ConfigError
from wheelkiln.migrate.survey import ProposedTarget, propose_targets
from wheelkiln.migrate.torchsetup.convert import ConvertedSetup
from wheelkiln.source.contents import present_files

# The __init__.py of a package at the top or in a usual source directory, unless it is of tests.
_PACKAGE_INIT = re.compile(r"(?P<package>(src/|lib/|python/)?(?!tests?/)\w+)/__init__\.py")
# Text that needs no quotes in YAML, even inside [...].
_PLAIN_SCALAR = re.compile(r"(?a)[A-Za-z_][\w./*-]*")
_MAX_QUOTED_LENGTH = 80  # of a line of setup.py, in a warning


def render_for_other_backend(project: Project) -> str:
    """Return a wheelkiln.yaml for a project that keeps its build backend: it has no targets."""
    has_cuda = any(name.endswith(".cu") for name in present_files(project.root))
    lines = [f"# {project.backend} goes on building, and is given these settings."]
    if has_cuda:
        lines.append("# Its build script must read the variable WHEELKILN_CUDA, which is 1 or 0.")
    lines += _render_defaults(project, torch_setup=None)
    if has_cuda:
        lines += _render_variants(choose_gpus=True)
    return "\n".join(lines) + "\n"


def render_for_own_backend(
    project: Project, torch_setup: ConvertedSetup | None, *, is_starter: bool
) -> str:
    """Return a wheelkiln.yaml for a project that wheelkiln builds itself.

    The targets are those of a setup.py for torch, or else are guessed from the source files.
    `is_starter` says that the sources are the example that `init` has just written.
    """
    files = present_files(project.root)
    lines = ["# `wheelkiln plan` shows the commands that follow from this file."]
    try:
        packages = project.package_paths()
    except ConfigError:  # No package has the project's name, so the file must list them.
        packages = _guess_packages(files)
        lines.append(f"packages: {_yaml_list(packages)}")
    if _is_dynamic(project, "version"):
        lines.append("version: git # or {file: PATH}, for a file that states __version__")

    if torch_setup:
        lines += _report_leftovers(torch_setup)
    if torch_setup and torch_setup.extensions:
        lines += _render_torch_extensions(torch_setup)
        lines += _render_torch_settings(project, torch_setup)
    else:
        targets = propose_targets(project.root, files, packages)
        lines += _render_targets(targets, is_starter=is_starter)
        lines += _render_defaults(project, torch_setup)
        if any(target.cuda_sources for target in targets):
            lines += _render_variants(choose_gpus=True)
    return "\n".join(lines) + "\n"


def _guess_packages(files: Sequence[str]) -> list[str]:
    """Return the directories among the project's files that look like its top-level packages."""
    packages = []
    for name in files:
        match = _PACKAGE_INIT.fullmatch(name)
        if match:
            packages.append(match["package"])
    return packages


def _is_dynamic(project: Project, key: str) -> bool:
    """Return whether pyproject.toml lists a key of [project] as dynamic."""
    return key in project.pyproject.get("project", {}).get("dynamic", ())


def _render_defaults(project: Project, torch_setup: ConvertedSetup | None) -> list[str]:
    """Return the lines that open `defaults`, with the requirements of a setup.py for torch."""
    lines = ["", "defaults:", "  manylinux: auto # PyPI takes no other Linux wheels."]
    if torch_setup and _is_dynamic(project, "dependencies"):
        lines.append(f"  dependencies: {_yaml_list(torch_setup.requirements)}")
    return lines


def _render_variants(*, choose_gpus: bool) -> list[str]:
    """Return the lines of a cpu and a cuda variant. `choose_gpus` adds a list of common GPUs."""
    lines = ["", "variants: # one wheel each", "  cpu: {}", "  cuda:", "    uses: [cuda]"]
    if choose_gpus:
        lines.append("    cuda.capabilities: [sm_75, sm_80, sm_86, compute_90]")
    lines.append("    name_suffix: -cuda # On an index, two wheels cannot have one name.")
    return lines


def _render_targets(targets: Sequence[ProposedTarget], *, is_starter: bool) -> list[str]:
    """Return the lines of the sections `libraries` and `extensions`, each if it has a target."""
    sections = {
        "libraries": [target for target in targets if not target.is_extension],
        "extensions": [target for target in targets if target.is_extension],
    }
    lines = []
    for heading, section_targets in sections.items():
        if section_targets:
            lines += ["", f"{heading}:"]
        for target in section_targets:
            lines += _render_target(target, is_only_target=len(targets) == 1, is_starter=is_starter)
    return lines


def _render_target(target: ProposedTarget, *, is_only_target: bool, is_starter: bool) -> list[str]:
    """Return the lines of one target. `is_starter` says that its code is `init`'s own example."""
    lines = [f"  {_yaml_scalar(target.name)}:"]
    if is_only_target and not target.is_extension:
        lines.append(
            "    shared: true # No extension module was found, so this is a library for ctypes."
        )
    if target.sources:
        lines.append(f"    sources: {_yaml_list(target.sources)}")
    if target.include_dirs:
        lines.append(f"    include_dirs: {_yaml_list(target.include_dirs)}")
    if target.deps:
        lines.append(f"    deps: {_yaml_list(target.deps)}")
    if not target.cuda_sources:
        return lines

    lines.append("    when:")
    lines.append("      cuda: # only in builds with CUDA")
    lines.append(f"        sources: {_yaml_list(target.cuda_sources)}")
    if is_starter:
        lines.append("        defines: {WITH_CUDA: 1}")
    else:  # Other code may know no such macro, so it is only suggested.
        lines.append("        # defines: {WITH_CUDA: 1}")
    if target.cuda_deps:
        lines.append(f"        deps: {_yaml_list(target.cuda_deps)}")
    return lines


def _report_leftovers(torch_setup: ConvertedSetup) -> list[str]:
    """Warn of each line of setup.py that was not converted, and return the same as comments."""
    if not torch_setup.leftovers:
        return []
    lines = ["", "# Check what setup.py says in these lines:"]
    for leftover in torch_setup.leftovers:
        code = leftover.text
        if len(code) > _MAX_QUOTED_LENGTH:
            code = code[: _MAX_QUOTED_LENGTH - len("...")] + "..."
        message = f"setup.py:{leftover.line}: `{console.printable(code)}` {leftover.reason}."
        console.warn(message)
        lines.append(f"# {message}")
    return lines


def _render_torch_extensions(torch_setup: ConvertedSetup) -> list[str]:
    """Return the lines of the section `extensions`, for those that a setup.py for torch builds."""
    lines = ["", "extensions:"]
    for name, keys_by_condition in torch_setup.extensions.items():
        lines.append(f"  {_yaml_scalar(name)}:")
        unconditional_keys = keys_by_condition.get("", {})
        for key, items in unconditional_keys.items():
            lines.append(f"    {_render_target_key(key, items)}")

        conditions = [condition for condition in keys_by_condition if condition]
        if conditions:
            lines.append("    when:")
        for condition in conditions:
            lines.append(f"      {condition}:")
            for key, items in keys_by_condition[condition].items():
                lines.append(f"        {_render_target_key(key, items)}")
    return lines


def _render_target_key(key: str, items: Sequence[str]) -> str:
    """Return one key of a target. Macros become a mapping, where quotes keep a word such as ON."""
    if key != "defines":
        return f"{key}: {_yaml_list(items)}"
    entries = {}
    for macro in items:
        name, equals_sign, value = macro.partition("=")
        if not equals_sign:
            entries[name] = name
        elif value.isdigit():
            entries[name] = f"{name}: {value}"
        else:
            entries[name] = f"{name}: {json.dumps(value, ensure_ascii=False)}"
    return f"{key}: {{{', '.join(entries.values())}}}"


def _render_torch_settings(project: Project, torch_setup: ConvertedSetup) -> list[str]:
    """Return the lines of `defaults` for a converted setup.py, and of `variants` if it needs any.

    It needs them if it builds something with CUDA, and also something without.
    """
    lines = _render_defaults(project, torch_setup)
    lines.append(
        '  # torch.version: "2.14" # Without it, pip installs the newest torch anew for each build.'
    )
    for key, value in torch_setup.settings.items():
        text = _yaml_list(value) if isinstance(value, list) else value
        lines.append(f"  {key}: {text}")

    conditions: set[str] = set()  # of "cuda", "not cuda", and "" for what always applies
    for keys_by_condition in torch_setup.extensions.values():
        conditions.update(keys_by_condition)
    if conditions == {"cuda"}:
        lines.append("  uses: [cuda] # Nothing is built without it.")
    elif "cuda" in conditions:
        lines += _render_variants(choose_gpus="cuda.capabilities" not in torch_setup.settings)
    return lines


def _yaml_list(items: Sequence[str]) -> str:
    """Return the items as a YAML list on one line, such as [a, "b c"]."""
    scalars = [_yaml_scalar(item) for item in items]
    return f"[{', '.join(scalars)}]"


def _yaml_scalar(text: str) -> str:
    """Return text as a YAML value, in quotes only where it might be misread without them."""
    if _PLAIN_SCALAR.fullmatch(text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=False)  # A JSON string is a YAML string too.
