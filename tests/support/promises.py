"""What programs and stored files can rely on, as any release of wheelkiln shows it.

scripts/record_release.py runs these functions with a release, and keeps what they return and
write. The tests run them with today's code. The projects that they work on never change, because
stored records name their commits. A release with new keys gets a further project.
"""

import re
import shutil
import sys
from pathlib import Path

from support.commands import run
from support.inprocess import InProcessProject
from support.project import Project
from support.pypi_server import PyPI
from support.servers import Front
from support.tools import REPOSITORY
from support.zenodo_server import TOKEN, Zenodo

RELEASED = REPOSITORY / "tests/e2e/released"
FIRST_PROJECT = "project"
MATRIX_PROJECT = "matrix-project"
GPU_WHEELS = "dist/default+gpu"

# The commands for each project, with their exit codes, in an order in which each finds what it
# needs. A record names a command by its text, so add commands, and change none.
FIRST_COMMANDS = {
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
    f"needs {GPU_WHEELS} --json": 0,
    "shrink {gpu_wheel} -o shrunk --drop sm_75 --json": 0,
    "zenodo write": 0,
    "zenodo write --check --json": 0,
    "zenodo check --json": 0,
    "zenodo deposit --url {zenodo} --record new --json": 0,
    "publish dist/release-1.0 --repository-url {upload} --index-url {simple} --dry-run --json": 0,
    "import-bazelrc bazelrc --json": 0,
    "explain --set no_such=setting": 2,
    "size no-such.whl": 2,
}
MATRIX_COMMANDS = {
    "release --static-index elsewhere --json": 0,
    "explain --variant labelled-cxx20 --json": 0,
    "explain --config frameworks --json": 0,
    "explain --variant plain --variant labelled --json": 0,
    "wheel --variant labelled --json": 0,
    "matrix --by-variant --json": 0,
    "matrix --format gitlab": 0,
    "index dist/release-1.0 -o site --json": 0,
    "clean": 0,
}
# The projects cannot change, so they take the changelog's upgrade steps as options. They name
# wheelkiln without a URL, and one of them has a prebuilt archive that git does not track.
UPGRADE_STEPS = ("--allow", "unclaimed-name", "--allow", "vendor/libones.a")
_PUBLISHING = ("release", "publish", "index", "zenodo deposit")
_CREDENTIALS = {
    "TWINE_USERNAME": "uploader",
    "TWINE_PASSWORD": "secret-index-password",
    "ZENODO_TOKEN": TOKEN,
    "NO_PROXY": "127.0.0.1",
}
_PRINT_FUNCTIONS = """
import inspect, json
from wheelkiln import __version__, backend, sessions
functions = {name: getattr(backend, name) for name in backend.__all__}
functions["register"] = sessions.register
print(json.dumps({name: list(inspect.signature(f).parameters) for name, f in functions.items()}))
"""
_BUILD_VENDORED = """
from wheelkiln import backend
settings = {"variant": "labelled-cxx20", "config": "vendored", "set": "copts+=-DHUNDREDS=1"}
print(backend.build_wheel("vendored", settings))
"""


class _ProjectOfARelease(Project):
    """A project whose commands run with the wheelkiln that another Python has installed."""

    def __init__(self, root, python):
        super().__init__(root)
        self.interpreter = python

    def run(self, *arguments, env=None, status=0):
        command = (self.interpreter, "-m", "wheelkiln", *arguments)
        return run(*command, cwd=self.root, env=env, status=status)


def tagged_project(directory, name=FIRST_PROJECT, python=sys.executable):
    """Return a copy of a project, with a tagged commit that is the same on every machine."""
    root = directory / name
    shutil.copytree(RELEASED / name, root, ignore=shutil.ignore_patterns("__pycache__"))
    who = {"NAME": "Given Family", "EMAIL": "given@example.org", "DATE": "2026-01-01T00:00:00Z"}
    env = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
    for command in ("init -q", "add .", "commit -qm Release", "tag v1.0"):
        run("git", *command.split(), cwd=root, env=env | {"GIT_CONFIG_GLOBAL": "/dev/null"})
    if name == MATRIX_PROJECT:
        _add_ignored_files(root)
    if python == sys.executable:
        return InProcessProject(root)
    return _ProjectOfARelease(root, python)


def _add_ignored_files(root):
    """Write the matrix project's prebuilt archive, and a file for its sdist's `sdist-only`."""
    (root / ".git/info").mkdir(exist_ok=True)
    (root / ".git/info/exclude").write_text("*.a\n*.o\nsdist_only.txt\n")
    (root / "src/demo/sdist_only.txt").write_text("No wheel takes this file.\n")
    run("cc", "-fPIC", "-c", "ones.c", cwd=root / "vendor")
    run("ar", "rcs", "libones.a", "ones.o", cwd=root / "vendor")


def interface(python, directory):
    """Return the public interface of the wheelkiln that `python` has, as data for JSON."""
    first = tagged_project(directory, FIRST_PROJECT, python)
    matrix = tagged_project(directory, MATRIX_PROJECT, python)
    reports = _reports(first, FIRST_COMMANDS) | _reports(matrix, MATRIX_COMMANDS)
    matrix_release = reports["release --static-index elsewhere --json"]
    return {
        "flags": dict(_flags(first, "")),
        "sessions": _sessions(python, first),
        "functions": run(python, "-c", _PRINT_FUNCTIONS).json,
        "json": {command: sorted(set(_paths(report))) for command, report in reports.items()},
        "settings": _values(reports["explain --variant tuned --json"]),
        MATRIX_PROJECT: {
            "sessions": _sessions(python, matrix),
            "variant": _values(reports["explain --variant labelled-cxx20 --json"]),
            "config": _values(reports["explain --config frameworks --json"]),
            "base_url": matrix_release["static_index"]["base_url"],
            "vendored_answer": _vendored_answer(python, matrix),
        },
    }


def _reports(project, commands):
    """Hold each command to its exit code, and return the JSON of those that print some."""
    reports = {}
    with Front(PyPI()) as index, Front(Zenodo()) as zenodo:
        places = {"upload": f"{index.url}legacy/", "simple": f"{index.url}simple/"}
        places["zenodo"] = zenodo.url
        for command, status in commands.items():
            if "{gpu_wheel}" in command:
                (places["gpu_wheel"],) = project.root.glob(f"{GPU_WHEELS}/*.whl")
            words = [word.format(**places) for word in command.split()]
            if command.startswith(_PUBLISHING):
                words += UPGRADE_STEPS
            result = project.run(*words, env=_CREDENTIALS, status=status)
            if "--json" in words or command == "matrix":
                reports[command] = result.json
    return reports


def _flags(project, command):
    """Yield a command and each one below it, with the options that its help shows."""
    text = project.run(*command.split(), "--help").stdout.partition("\nexamples:")[0]
    options = re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE)
    yield command, sorted(re.findall(r"(?:^|, )(--?[\w-]+)", ", ".join(options)))
    indent = "    " if command else "  "
    for name in re.findall(rf"^{indent}([a-z][a-z-]+)  ", text, re.MULTILINE):
        yield from _flags(project, f"{command} {name}".strip())


def _sessions(python, project):
    listed = run(python, "-m", "nox", "--list", cwd=project.root).stdout
    return sorted(re.findall(r"^[*-] (\S+)", listed, re.MULTILINE))


def _values(explained):
    return {key: entry["value"] for key, entry in explained["settings"].items()}


def _paths(value, path=""):
    """Yield the path and type of everything in a JSON value, such as `.wheels[].bytes: int`."""
    if isinstance(value, dict):
        for key, item in value.items():
            # A wheel's tags, and the libraries that it needs, depend on the machine.
            is_a_file = re.search(r"\.(whl|tar\.gz|so\.\d+)$", key)
            yield from _paths(item, f"{path}.{'FILE' if is_a_file else key}")
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    yield path if value is None else f"{path}: {type(value).__name__}"


def _vendored_answer(python, project):
    """Build through the backend's hook, and return the number that the extension gives.

    Its digits come from a config setting, from an option of CMake and from a prebuilt archive.
    """
    (project.root / "vendored").mkdir()
    name = run(python, "-c", _BUILD_VENDORED, cwd=project.root).stdout.splitlines()[-1]
    return project.python(project.root / "vendored" / name, "import demo; print(demo.answer())")


def store(python, directory: Path, to: Path):
    """Write the files that users keep into `to`, with the wheelkiln that `python` has."""
    first = tagged_project(directory, FIRST_PROJECT, python)
    _store_release(first, to)
    matrix = tagged_project(directory, MATRIX_PROJECT, python)
    _store_release(matrix, to / MATRIX_PROJECT)

    first.run("zenodo", "write")
    shutil.copy(first.root / ".zenodo.json", to / "zenodo.json")

    # Between them, these files give every field of the catalog a value.
    held = matrix.root / "dist/release-1.0"
    add = ("index", "-o", to / "index", *UPGRADE_STEPS)
    matrix.run(*add, held, "--url", "https://example.org/wheels/")
    first.run("wheel", "--config", "gpu", "--set", "local_version=cu130torch2.9", "-o", "gpu")
    elsewhere = ("--base-url", "https://example.org/download/v1.0", "--with-metadata")
    first.run(*add, "gpu", *elsewhere, "--allow", "experiment")


def _store_release(project, to):
    """Keep the wheels and build records of a CI job, and a whole release."""
    project.run("release", "--build-only", *UPGRADE_STEPS)
    shutil.copytree(project.root / "dist", to / "built")
    project.run("release", *UPGRADE_STEPS)
    shutil.copytree(project.root / "dist/release-1.0", to / "release-1.0")
