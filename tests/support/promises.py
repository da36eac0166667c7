"""What programs and stored files can rely on, as any release of wheelkiln shows it."""

import json
import re
import shutil
from pathlib import Path

from support.commands import run
from support.tools import REPOSITORY

RELEASED = REPOSITORY / "tests/e2e/released"
GPU_WHEELS = "dist/default+gpu"
# With their exit codes, in an order in which each finds what it needs.
COMMANDS = {
    "release --json": 0,
    "verify dist/release-1.0 --json": 0,
    "configs --json": 0,
    "explain --variant tuned --json": 0,
    "plan --config gpu --json": 0,
    "matrix": 0,
    "toolchain list --json": 0,
    f"wheel --config gpu -o {GPU_WHEELS}": 0,
    f"size {GPU_WHEELS} --json --baseline {GPU_WHEELS}": 0,
    f"size {GPU_WHEELS} --json --limit 1000c": 1,
    f"gpus {GPU_WHEELS} --json --require 7.0": 1,
    f"fit {GPU_WHEELS} --json": 0,
    f"check {GPU_WHEELS} --json --limit 1000c": 1,
    "zenodo write": 0,
    "zenodo check --json": 0,
    "import-bazelrc bazelrc --json": 0,
    "explain --set no_such=setting": 2,
    "size no-such.whl": 2,
}
_BACKEND_HOOKS = """
import inspect, json
from wheelkiln import backend, sessions
hooks = (f for name, f in vars(backend).items() if name.startswith(("build_", "get_", "prepare_")))
functions = (*filter(inspect.isfunction, hooks), sessions.register)
print(json.dumps({f.__name__: list(inspect.signature(f).parameters) for f in functions}))
"""


def tagged_project(directory):
    """Its commit is the same on every machine, since stored records name it."""
    shutil.copytree(RELEASED / "project", directory, ignore=shutil.ignore_patterns("__pycache__"))
    who = {"NAME": "Given Family", "EMAIL": "given@example.org", "DATE": "2026-01-01T00:00:00Z"}
    env = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
    for command in ("init -q", "add .", "commit -qm Release", "tag v1.0"):
        run("git", *command.split(), cwd=directory, env=env | {"GIT_CONFIG_GLOBAL": "/dev/null"})
    return directory


def interface(python, directory):
    root = tagged_project(directory)

    def wheelkiln(command, status=0):
        return run(python, "-m", "wheelkiln", *command.split(), cwd=root, status=status).stdout

    printed = {command: wheelkiln(command, status) for command, status in COMMANDS.items()}
    reports = {c: json.loads(text) for c, text in printed.items() if text.startswith(("{", "["))}
    listed = run(python, "-m", "nox", "--list", cwd=root).stdout
    explained = reports["explain --variant tuned --json"]["settings"]
    return {
        "flags": dict(_flags(wheelkiln, "")),
        "sessions": sorted(re.findall(r"^[*-] (\S+)", listed, re.MULTILINE)),
        "functions": run(python, "-c", _BACKEND_HOOKS).json,
        "json": {command: sorted(set(_paths(report))) for command, report in reports.items()},
        "settings": {key: entry["value"] for key, entry in explained.items()},
    }


def _flags(wheelkiln, command):
    text = wheelkiln(f"{command} --help").partition("\nexamples:")[0]
    options = re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE)
    yield command, sorted(re.findall(r"(?:^|, )(--?[\w-]+)", ", ".join(options)))
    indent = "    " if command else "  "
    for name in re.findall(rf"^{indent}([a-z][a-z-]+)  ", text, re.MULTILINE):
        yield from _flags(wheelkiln, f"{command} {name}".strip())


def _paths(value, path=""):
    """Such as `.wheels[].bytes: int`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(item, f"{path}.{key}")
    for item in value if isinstance(value, list) else ():
        yield from _paths(item, f"{path}[]")
    yield path if value is None else f"{path}: {type(value).__name__}"


def store(python, directory: Path, to: Path):
    """The files that users keep: a CI job's wheel with its record, and a whole release."""
    root = tagged_project(directory)
    run(python, "-m", "wheelkiln", "release", "--build-only", cwd=root)
    shutil.copytree(root / "dist", to / "built")
    run(python, "-m", "wheelkiln", "release", cwd=root)
    shutil.copytree(root / "dist/release-1.0", to / "release-1.0")
