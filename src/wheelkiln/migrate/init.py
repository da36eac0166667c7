"""`init`: the files that a project starts with. None that exists is replaced."""

import json
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

import tomlkit

from wheelkiln import console
from wheelkiln.config import OWN_BACKEND, Project, load_project
from wheelkiln.config.catalogue import shipped, yaml_file
from wheelkiln.errors import ConfigError
from wheelkiln.files import write_if_changed
from wheelkiln.migrate.survey import Proposed, propose
from wheelkiln.migrate.torchsetup.carrying import Carried, carry_over
from wheelkiln.source.contents import present_files

_STARTER = Path(__file__).with_name("starter")
_NOXFILE = "from wheelkiln import sessions\n\nsessions.register()\n"
_CI_FILES = {
    "github": {".github/workflows/wheels.yml": "github.yml"},
    "gitlab": {".gitlab-ci.yml": "gitlab.yml", "ci/gitlab-jobs.yml": "gitlab-jobs.yml"},
}
_DEFAULTS = "\ndefaults:\n  manylinux: auto # PyPI takes no other Linux wheels.\n"
_TORCH_VERSION = (
    '  # torch.version: "2.14" # Without it, pip installs the newest torch anew for each build.\n'
)
_CAPABILITIES = "    cuda.capabilities: [sm_75, sm_80, sm_86, compute_90]\n"
_VARIANTS = f"""
variants: # one wheel each
  cpu: {{}}
  cuda:
    uses: [cuda]
{_CAPABILITIES}    name_suffix: -cuda # On an index, two wheels cannot have one name.
"""
_COULD_TAKE_OVER = (
    "setup.py builds extensions for torch. For wheelkiln to build them instead, delete"
    " wheelkiln.yaml and run: wheelkiln init --take-over"
)


def start(root: Path, *, ci: str | None, url: str | None, takes_over: bool) -> dict[str, str]:
    """Gives what became of each file."""
    project, states = load_project(root), dict[str, str]()
    has_backend = bool(project.build_system or (root / "setup.py").exists())
    keeps_backend = has_backend and project.backend != OWN_BACKEND and not takes_over
    carried = carry_over(root, _files(root)) if (root / "setup.py").exists() else None
    if not keeps_backend and project.backend != OWN_BACKEND:
        requirement = f"wheelkiln @ {url or _own_url()}"
        is_empty = not any(
            name.endswith((".py", ".c", ".cc", ".cpp", ".cu", ".pyx")) for name in _files(root)
        )
        states |= _write(root, _starter(root) if is_empty else {})
        states["pyproject.toml"] = _set_backend(root, requirement, carried)
        project = load_project(root)
    files = {"noxfile.py": _NOXFILE, **(_ci_files(ci) if ci else {})}
    if existing := yaml_file(root, "wheelkiln"):
        return states | {existing.name: "kept"} | _write(root, files)
    has_starter = states.get("csrc/add.cu") == "written"
    if keeps_backend:
        config = _for_other_backend(project)
        if carried:
            console.note(_COULD_TAKE_OVER)
    else:
        config = _for_own_backend(project, has_starter, carried)
    return states | _write(root, {"wheelkiln.yaml": config, **files})


def _write(root: Path, files: dict[str, str]) -> dict[str, str]:
    states = {name: "kept" if (root / name).exists() else "written" for name in files}
    for name in (name for name, state in states.items() if state == "written"):
        write_if_changed(root / name, files[name])
    return states


def _files(root: Path) -> list[str]:
    return present_files(root)


def _name(root: Path) -> str:
    from_directory = re.sub(r"[^a-z0-9]+", "-", root.name.lower()).strip("-")
    return load_project(root).name or from_directory or "package"


def _starter(root: Path) -> dict[str, str]:
    module = re.sub(r"\W+", "_", _name(root)).lower()
    if not module.isidentifier():
        raise ConfigError(f"{module} cannot be a Python package's name.", "Rename the directory.")
    return {
        f"src/{module}/__init__.py": f'from {module}._core import add\n\n__all__ = ["add"]\n',
        **{f"csrc/{path.stem}": path.read_text("utf-8") for path in sorted(_STARTER.iterdir())},
        ".gitignore": "__pycache__/\n/.nox/\n/build/\n/dist/\n",
    }


def _set_backend(root: Path, requirement: str, carried: Carried | None) -> str:
    path, name = root / "pyproject.toml", _name(root)
    existed = path.exists()
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if existed else "")
    table = document.setdefault("build-system", tomlkit.table())
    replaced = re.compile(
        r"(?i)(setuptools|wheel|scikit.build.core|meson|meson.python|cmake|ninja)\b(?![-_.]\w)"
    )
    kept = [text for text in table.get("requires", ()) if not replaced.match(text)]
    for text in [text for text in kept if carried and re.match(r"(?i)torch(?![-.\w])", text)]:
        kept.remove(text)  # Otherwise each build would install it, even with torch.version.
        console.note(f"{text} is no build requirement any more: torch.version chooses a release.")
    table["requires"] = [requirement, *kept]
    table["build-backend"] = OWN_BACKEND
    table.pop("backend-path", None)
    usual = {"name": name, "version": "0.1.0", "requires-python": ">=3.11"}
    stated = dict(carried.metadata) if carried else {}
    if carried:  # The build adds torch's release to them.
        stated["dynamic"] = ["dependencies"]
    project = document.setdefault("project", usual | stated)
    for key in [key for key in project.get("dynamic", ()) if key in stated]:
        project["dynamic"].remove(key)  # setup.py gave it, and will no longer run.
        project[key] = stated[key]
    write_if_changed(path, tomlkit.dumps(document))
    return "given wheelkiln as its backend" if existed else "written"


def _defaults(project: Project, carried: Carried | None) -> str:
    if carried and "dependencies" in project.pyproject.get("project", {}).get("dynamic", ()):
        return f"{_DEFAULTS}  dependencies: {_flow(carried.requirements)}\n"
    return _DEFAULTS


def _own_url() -> str:
    """Where this wheelkiln was installed from. Its bare name would fetch a stranger's package."""
    origin = json.loads(metadata.distribution("wheelkiln").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        message = "It is unknown where this wheelkiln came from."
        raise ConfigError(message, "Say so: --url git+https://...")
    parts = urlsplit(origin["url"])
    url = parts._replace(netloc=re.sub(r"^(?!git@).*@", "", parts.netloc)).geturl()
    vcs = origin.get("vcs_info")
    return f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else str(url)


def _ci_files(system: str) -> dict[str, str]:
    names = ("install.sh", "build.sh", "release.sh", "publishing.py", f"publish_{system}.py")
    scripts = {f"ci/{name}": name for name in names}
    return {
        to: (shipped("ci") / name).read_text("utf-8")
        for to, name in (scripts | _CI_FILES[system]).items()
    }


def _for_other_backend(project: Project) -> str:
    head = f"# {project.backend} goes on building, and is given these settings.\n"
    has_cuda = any(name.endswith(".cu") for name in _files(project.root))
    head += (
        "# Its build script must read the variable WHEELKILN_CUDA, which is 1 or 0.\n" * has_cuda
    )
    return head + _DEFAULTS + (_VARIANTS if has_cuda else "")


def _for_own_backend(project: Project, has_starter: bool, carried: Carried | None) -> str:
    files = _files(project.root)
    lines = ["# `wheelkiln plan` shows the commands that follow from this file."]
    try:
        packages = project.package_paths()
    except ConfigError:
        found = (
            re.fullmatch(r"((src/|lib/|python/)?(?!tests?/)\w+)/__init__\.py", name)
            for name in files
        )
        packages = [match[1] for match in found if match]
        lines.append(f"packages: {_flow(packages)}")
    if "version" in project.pyproject.get("project", {}).get("dynamic", ()):
        lines.append("version: git # or {file: PATH}, for a file that states __version__")
    if carried:
        lines += _leftovers(carried)
        if carried.extensions:
            return "\n".join((*lines, *_extensions(carried))) + "\n" + _settings(project, carried)
    targets = propose(project.root, files, packages)
    for heading, is_extension in (("libraries", False), ("extensions", True)):
        if group := [target for target in targets if target.is_extension == is_extension]:
            lines.append(f"\n{heading}:")
            lines += (line for t in group for line in _target(t, len(targets), has_starter))
    has_cuda = any(target.cuda_sources for target in targets)
    return "\n".join(lines) + "\n" + _defaults(project, carried) + (_VARIANTS if has_cuda else "")


def _leftovers(carried: Carried) -> Iterator[str]:
    """They are said once, and kept as comments."""
    if carried.leftovers:
        yield "\n# Check what setup.py says in these lines:"
    for line, text, reason in carried.leftovers:
        shown = console.printable(text if len(text) <= 80 else f"{text[:77]}...")
        console.warn(message := f"setup.py:{line}: `{shown}` {reason}.")
        yield f"# {message}"


def _extensions(carried: Carried) -> Iterator[str]:
    yield "\nextensions:"
    for name, parts in carried.extensions.items():
        yield f"  {_scalar(name)}:"
        yield from (f"    {key}: {_flow(items)}" for key, items in parts.get("", {}).items())
        if conditions := [condition for condition in parts if condition]:
            yield "    when:"
        for condition in conditions:
            yield f"      {condition}:"
            yield from (f"        {key}: {_flow(each)}" for key, each in parts[condition].items())


def _settings(project: Project, carried: Carried) -> str:
    text = _defaults(project, carried) + _TORCH_VERSION
    text += "".join(
        f"  {key}: {_flow(value) if isinstance(value, list) else value}\n"
        for key, value in carried.settings.items()
    )
    conditions = {condition for parts in carried.extensions.values() for condition in parts}
    if conditions == {"cuda"}:
        return f"{text}  uses: [cuda] # Nothing is built without it.\n"
    has_gpus = "cuda.capabilities" in carried.settings
    variants = _VARIANTS.replace(_CAPABILITIES, "") if has_gpus else _VARIANTS
    return text + (variants if "cuda" in conditions else "")


def _target(target: Proposed, count: int, has_starter: bool) -> Iterator[str]:
    yield f"  {_scalar(target.name)}:"
    if count == 1 and not target.is_extension:
        yield "    shared: true # No extension module was found, so this is a library for ctypes."
    for key in ("sources", "include_dirs", "deps"):
        if items := getattr(target, key):
            yield f"    {key}: {_flow(items)}"
    if target.cuda_sources:
        yield "    when:\n      cuda: # only in builds with CUDA"
        yield f"        sources: {_flow(target.cuda_sources)}"
        yield f"        {'' if has_starter else '# '}defines: {{WITH_CUDA: 1}}"
        if target.cuda_deps:
            yield f"        deps: {_flow(target.cuda_deps)}"


def _flow(items: Sequence[str]) -> str:
    return f"[{', '.join(map(_scalar, items))}]"


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"(?a)[A-Za-z_][\w./*-]*", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)
