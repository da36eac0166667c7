"""Renders a project's first wheelkiln.yaml. It is put together as text, to carry comments."""

import re
from collections.abc import Sequence

from wheelkiln import console
from wheelkiln.config import Project, settings, yamlparser
from wheelkiln.config.project import PROJECT_FILE
from wheelkiln.config.setupfiles import find_imports
from wheelkiln.errors import ConfigError, Problems
from wheelkiln.migrate import yamltext
from wheelkiln.migrate.setupscript.conversion import Conversion
from wheelkiln.migrate.setupscript.running import KEEP_THE_BACKEND
from wheelkiln.migrate.survey import ProposedTarget, propose_targets
from wheelkiln.pipeline.backends.other import linked
from wheelkiln.source.contents import present_files

# The __init__.py of a package at the top or in a usual source directory, unless it is of tests.
_PACKAGE_INIT = re.compile(r"(?P<package>(src/|lib/|python/)?(?!tests?/)\w+)/__init__\.py")
_FIRST_LINE = "# `wheelkiln plan` shows the commands that follow from this file."
_DEFAULTS = ("", "defaults:", "  manylinux: auto # PyPI takes no other Linux wheels.")
_CUDA_IF_FOUND = "  cuda.enable: auto # An install from source has CUDA code if it can."
_COMMON_GPUS = yamltext.render(
    {"cuda.capabilities": list(settings.CUDA_CAPABILITIES.default)}, "  "
)
# There is no second wheel for the CPU. Under another name, it would overwrite this one's files.
_CUDA_VARIANT = ("", "variants: # the wheels of a release", "  cuda:", "    uses: [cuda]")


def render_for_other_backend(project: Project) -> str:
    """Return a wheelkiln.yaml for a project that keeps its build backend: it has no targets."""
    has_cuda = any(name.endswith(".cu") for name in present_files(project.root))
    lines = [f"# {project.backend} goes on building, and is given these settings."]
    if has_cuda:
        lines.append("# Its build script must read the variable WHEELKILN_CUDA, which is 1 or 0.")
    if not project.name:
        lines.append("# name: fast-ops # Only a build can tell it, so state it here.")
        console.warn("The project's name is not written out. State it in wheelkiln.yaml.")
    lines += _DEFAULTS
    undeclared = _find_undeclared_frameworks(project)
    if undeclared:
        (line,) = yamltext.render({"build_requires": undeclared}, "  ")
        lines.append(f"{line} # setup.py imports it.")
    if has_cuda:
        lines += [*_COMMON_GPUS, *_CUDA_VARIANT]
    return "\n".join(lines) + "\n"


def _find_undeclared_frameworks(project: Project) -> list[str]:
    """Return the frameworks that setup.py imports, if no build requirement is on one."""
    if linked.names_framework(map(str, project.build_system.get("requires", ()))):
        return []
    return sorted(name for name in find_imports(project.root) if linked.names_framework([name]))


def render_from_sources(project: Project, *, is_starter: bool) -> str:
    """Return a wheelkiln.yaml whose targets are guessed from a project's source files.

    `is_starter` says that the sources are the example that `init` has just written.
    """
    files = present_files(project.root)
    lines = [_FIRST_LINE]
    try:
        packages = project.package_paths()
    except ConfigError:  # No package has the project's name, so the file must list them.
        packages = _guess_packages(files)
        lines += yamltext.render({"packages": packages})
    if "version" in project.pyproject.get("project", {}).get("dynamic", ()):
        lines.append("version: git # or {file: PATH}, for a file that states __version__")
        console.warn("The version is dynamic, so it is taken from git's tags. Check that.")

    targets = propose_targets(project.root, files, packages)
    lines += _render_targets(targets, is_starter=is_starter)
    lines += _DEFAULTS
    if any(target.cuda_sources for target in targets):
        lines += [_CUDA_IF_FOUND, *_COMMON_GPUS, *_CUDA_VARIANT]
    return "\n".join(lines) + "\n"


def render_converted(conversion: Conversion) -> str:
    """Return the wheelkiln.yaml of a setuptools project. Raise ConfigError if it would not load."""
    lines = [_FIRST_LINE]
    for key, value in conversion.sections.items():
        if key in ("libraries", "extensions"):
            lines.append("")
        lines += yamltext.render({key: value})

    lines += _DEFAULTS
    if conversion.needs_cuda:
        lines.append("  uses: [cuda] # Nothing is built without it.")
    elif conversion.uses_cuda:
        lines.append(_CUDA_IF_FOUND)
    if conversion.is_on_torch:
        lines.append('  # torch.version: "2.14" # Without it, a build takes the installed torch.')
    if conversion.prefers_native:
        lines.append("  cuda.prefer_native: true # An install from source is for its own GPUs.")
    if conversion.has_cuda_sources and "cuda.capabilities" not in conversion.settings:
        lines.append(f"{_COMMON_GPUS[0]} # setup.py names none.")
    lines += yamltext.render(conversion.settings, "  ")
    if conversion.uses_cuda:
        lines += _CUDA_VARIANT

    if conversion.leftovers:
        lines += ["", "# These parts of the old build are not carried over:"]
        lines += [f"# {console.printable(str(leftover))}" for leftover in conversion.leftovers]
    text = "\n".join(lines) + "\n"
    _require_loadable(text)
    return text


def _require_loadable(text: str) -> None:
    """Raise ConfigError if a converted project has a value that wheelkiln.yaml does not take."""
    problems = Problems()
    with problems.gathering():
        PROJECT_FILE.read(yamlparser.parse(text, "setup.py", problems), "wheelkiln.yaml")
    if problems.found:
        reasons = [problem.message for problem in problems.found]
        raise ConfigError(
            "setup.py cannot be converted, so nothing was changed:", *reasons, KEEP_THE_BACKEND
        )


def _guess_packages(files: Sequence[str]) -> list[str]:
    """Return the directories among the project's files that look like its top-level packages."""
    packages = []
    for name in files:
        match = _PACKAGE_INIT.fullmatch(name)
        if match:
            packages.append(match["package"])
    return packages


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
    lines = [f"  {target.name}:"]
    if is_only_target and not target.is_extension:
        lines.append(
            "    shared: true # No extension module was found, so this is a library for ctypes."
        )
    keys = {"sources": target.sources, "include_dirs": target.include_dirs, "deps": target.deps}
    lines += yamltext.render({key: items for key, items in keys.items() if items}, "    ")
    if not target.cuda_sources:
        return lines

    lines.append("    when:")
    lines.append("      cuda: # only in builds with CUDA")
    lines += yamltext.render({"sources": target.cuda_sources}, "        ")
    if is_starter:
        lines.append("        defines: {WITH_CUDA: 1}")
    else:  # Other code may know no such macro, so it is only suggested.
        lines.append("        # defines: {WITH_CUDA: 1}")
    if target.cuda_deps:
        lines += yamltext.render({"deps": target.cuda_deps}, "        ")
    return lines
