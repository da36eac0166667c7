"""Writes the files that a project starts with, for `wheelkiln init`.

No file that exists is replaced. Only pyproject.toml is edited, to name wheelkiln as the backend.
"""

import json
import os
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

import tomlkit

from wheelkiln import console
from wheelkiln.config import OWN_BACKEND, load_project
from wheelkiln.config.catalogue import yaml_file
from wheelkiln.errors import ConfigError
from wheelkiln.files import write_if_changed
from wheelkiln.migrate.firstconfig import render_for_other_backend, render_for_own_backend
from wheelkiln.migrate.pipelines import read_ci_files, require_no_other_scripts
from wheelkiln.migrate.torchsetup.convert import ConvertedSetup, convert_setup
from wheelkiln.source.contents import present_files

# What became of a file, in the words that the user reads.
_WRITTEN = "written"
_KEPT = "kept"
_BACKEND_SET = "given wheelkiln as its backend"

_STARTER_TEMPLATES = Path(__file__).with_name("starter")
_CODE_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".cu", ".pyx")
_NOXFILE = "from wheelkiln import sessions\n\nsessions.register()\n"
# Both match a requirement on these very packages, and not on setuptools-scm or torch-scatter.
_REPLACED_BUILD_TOOL = re.compile(
    r"(?i)(setuptools|wheel|scikit.build.core|meson|meson.python|cmake|ninja)\b(?![-_.]\w)"
)
_TORCH_REQUIREMENT = re.compile(r"(?i)torch(?![-.\w])")
# The user and password in a URL's host part. The git@ of an SSH address is no secret.
_CREDENTIALS = re.compile(r"^(?!git@).*@")
_COULD_TAKE_OVER = (
    "setup.py builds extensions for torch. For wheelkiln to build them instead, delete"
    " wheelkiln.yaml and run: wheelkiln init --take-over"
)


def init_project(root: Path, *, ci: str | None, url: str | None, take_over: bool) -> dict[str, str]:
    """Write the files that the project lacks. Return what became of each, such as "kept".

    `ci` is github or gitlab, to write a pipeline too. `url` is where builds get wheelkiln.
    A project that has another build backend keeps it, unless `take_over` is set.
    """
    if ci:
        require_no_other_scripts(root, ci)
    project = load_project(root)
    has_setup_py = (root / "setup.py").exists()
    has_backend = bool(project.build_system) or has_setup_py
    uses_wheelkiln = project.backend == OWN_BACKEND
    keeps_other_backend = has_backend and not uses_wheelkiln and not take_over
    torch_setup = convert_setup(root, present_files(root)) if has_setup_py else None

    outcomes: dict[str, str] = {}
    if not uses_wheelkiln and not keeps_other_backend:
        requirement = f"wheelkiln @ {url or _find_own_url()}"
        has_code = any(name.endswith(_CODE_SUFFIXES) for name in present_files(root))
        if not has_code:
            outcomes |= _write_missing_files(root, _starter_files(root))
        outcomes["pyproject.toml"] = _set_backend(root, requirement, torch_setup)
        project = load_project(root)

    other_files = {"noxfile.py": _NOXFILE}
    if ci:
        other_files |= read_ci_files(ci)

    existing_config = yaml_file(root, "wheelkiln")
    if existing_config:
        outcomes[existing_config.name] = _KEPT
        return outcomes | _write_missing_files(root, other_files)

    if keeps_other_backend:
        config = render_for_other_backend(project)
        if torch_setup:
            console.note(_COULD_TAKE_OVER)
    else:
        is_starter = outcomes.get("csrc/add.cu") == _WRITTEN
        config = render_for_own_backend(project, torch_setup, is_starter=is_starter)
    return outcomes | _write_missing_files(root, {"wheelkiln.yaml": config, **other_files})


def _write_missing_files(root: Path, text_by_name: dict[str, str]) -> dict[str, str]:
    """Write those of the files that do not exist. Return "written" or "kept" for each."""
    outcomes = {}
    for name, text in text_by_name.items():
        if os.path.lexists(root / name):
            outcomes[name] = _KEPT
        else:
            write_if_changed(root / name, text)
            outcomes[name] = _WRITTEN
    return outcomes


def _choose_project_name(root: Path) -> str:
    """Return the name that the project states, or else one made from its directory's name."""
    from_directory = re.sub(r"[^a-z0-9]+", "-", root.name.lower()).strip("-")
    return load_project(root).name or from_directory or "package"


def _starter_files(root: Path) -> dict[str, str]:
    """Return the text of each file of a small package with one extension, by its path."""
    module = re.sub(r"\W+", "_", _choose_project_name(root)).lower()
    if not module.isidentifier():
        raise ConfigError(f"{module} cannot be a Python package's name.", "Rename the directory.")
    files = {f"src/{module}/__init__.py": f'from {module}._core import add\n\n__all__ = ["add"]\n'}
    for template in sorted(_STARTER_TEMPLATES.iterdir()):
        # A template has one more suffix than the file that it becomes.
        files[f"csrc/{template.stem}"] = template.read_text("utf-8")
    files[".gitignore"] = "__pycache__/\n/.nox/\n/build/\n/dist/\n"
    return files


def _set_backend(root: Path, requirement: str, torch_setup: ConvertedSetup | None) -> str:
    """Make pyproject.toml name wheelkiln as the backend. Return what became of the file.

    `requirement` is how a build gets wheelkiln. A missing [project] table is added, with what
    was read from a setup.py for torch, if there is one.
    """
    path = root / "pyproject.toml"
    name = _choose_project_name(root)
    existed = path.exists()
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if existed else "")

    build_system = document.setdefault("build-system", tomlkit.table())
    still_needed = _keep_needed_build_requirements(
        build_system.get("requires", ()), drop_torch=torch_setup is not None
    )
    build_system["requires"] = [requirement, *still_needed]
    build_system["build-backend"] = OWN_BACKEND
    build_system.pop("backend-path", None)

    defaults = {"name": name, "version": "0.1.0", "requires-python": ">=3.11"}
    from_setup_py = {}
    if torch_setup:
        # The dependencies are dynamic because the build adds torch's release to them.
        from_setup_py = {**torch_setup.metadata, "dynamic": ["dependencies"]}
    project = document.setdefault("project", defaults | from_setup_py)
    for key in list(project.get("dynamic", ())):
        if key in from_setup_py:  # setup.py supplied it, and wheelkiln does not run that.
            project["dynamic"].remove(key)
            project[key] = from_setup_py[key]

    write_if_changed(path, tomlkit.dumps(document))
    return _BACKEND_SET if existed else _WRITTEN


def _keep_needed_build_requirements(requirements: Iterable[str], *, drop_torch: bool) -> list[str]:
    """Return the build requirements without the backends and tools that wheelkiln replaces.

    With `drop_torch`, torch goes too. Each build would install it, even with torch.version set.
    """
    kept = []
    for text in requirements:
        if drop_torch and _TORCH_REQUIREMENT.match(text):
            console.note(
                f"{text} is no build requirement any more: torch.version chooses a release."
            )
        elif not _REPLACED_BUILD_TOOL.match(text):
            kept.append(text)
    return kept


def _find_own_url() -> str:
    """Return the URL that this wheelkiln was installed from, without any credentials in it.

    A project must require it by URL, since its bare name would fetch a stranger's package.
    """
    direct_url = metadata.distribution("wheelkiln").read_text("direct_url.json")
    origin = json.loads(direct_url or "{}")
    if "url" not in origin:
        message = "It is unknown where this wheelkiln came from."
        raise ConfigError(message, "Say so: --url git+https://...")
    parts = urlsplit(origin["url"])
    host = _CREDENTIALS.sub("", parts.netloc)
    url: str = parts._replace(netloc=host).geturl()
    vcs_info = origin.get("vcs_info")
    if vcs_info:
        return f"{vcs_info['vcs']}+{url}@{vcs_info['commit_id']}"
    return url
