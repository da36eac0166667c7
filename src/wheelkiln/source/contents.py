"""Chooses the project's files that go into a wheel, and those that go into an sdist."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from wheelkiln.errors import ConfigError, Problems
from wheelkiln.patterns import matcher
from wheelkiln.source.tree import Entry, Walk, location_fault, require_files

_TOOL_STATE = frozenset(
    {".git", ".hg", ".svn", ".bzr", ".jj", ".nox", ".tox", ".pixi", ".eggs", ".cache"}
    | {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".import_linter_cache"}
    | {".hypothesis", ".ipynb_checkpoints", ".DS_Store", ".coverage", ".venv"}
)
_SECRETS = frozenset(
    {".env", ".envrc", ".pypirc", ".netrc", ".npmrc", ".git-credentials", ".pgpass"}
    | {".ssh", ".aws", ".gnupg", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}
)
_COMPILED = (".o", ".a", ".so", ".dylib", ".dll", ".pyd", ".cubin", ".fatbin", ".whl")


def package_files(
    root: Path, packages: Sequence[str], exclude: Sequence[str], include: Sequence[str]
) -> dict[str, Path]:
    """Each wheel member and its file, which is `root / path` with no symlink resolved."""
    problems, members = Problems(), dict[str, Path]()
    for package in packages:
        with problems.gathering():
            for member, path in _package(root, package, exclude, include, problems).items():
                if members.setdefault(member, path) != path:
                    both = f"{members[member].relative_to(root)} and {path.relative_to(root)}"
                    problems.add(f"packages: {both} would both be {member}.", "Exclude one.")
    problems.raise_any()
    return dict(sorted(members.items()))


def source_files(
    root: Path, needed: Iterable[str], exclude: Sequence[str], include: Sequence[str]
) -> list[str]:
    """The sdist's files, sorted. Those in `needed` are taken whatever the rules say."""
    problems, rules = Problems(), _Rules(root, exclude, include)

    def wanted(entry: Entry) -> bool:
        if entry.is_folder and entry.path in ("build", "dist"):
            return False
        compiled = not entry.is_folder and _is_compiled(entry.name)
        return rules.admit(entry._replace(ignored=entry.ignored or compiled), entry.path)

    files = set(Walk(root, wanted, problems).files())
    with problems.gathering():
        files.update(require_files(root, needed))
    with problems.gathering():
        files.update(require_files(root, _ignore_files_above(root, files)))
    problems.raise_any()
    return sorted(files)


class _Rules:
    """`exclude` wins over `include`, and `include` over .gitignore."""

    def __init__(self, root: Path, exclude: Sequence[str], include: Sequence[str]) -> None:
        self._root = root
        self._excluded, self._included = _matcher("exclude", exclude), _matcher("include", include)
        self._named = {pattern.rstrip("/").rpartition("/")[2] for pattern in include}
        self._excludes_folders = not any(pattern.startswith("!") for pattern in exclude)

    def admit(self, entry: Entry, *paths: str) -> bool:
        if entry.name in _TOOL_STATE or entry.name.endswith((".pyc", ".pyo", ".egg-info")):
            return False
        # A wildcard never brings a secret back: `include` has to spell out its name.
        if _is_secret(entry.name) and entry.name not in self._named:
            return False
        if entry.is_folder:
            return self._enter(entry, paths)
        if any(map(self._excluded, paths)):
            return False
        return not entry.ignored or any(map(self._included, paths))

    def _enter(self, folder: Entry, paths: Sequence[str]) -> bool:
        if folder.ignored and not self._named:
            return False
        if self._excludes_folders and any(self._excluded(f"{path}/") for path in paths):
            return False
        markers = (
            self._root / folder.path / m for m in ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
        )
        return not any(map(os.path.exists, markers))


def _matcher(key: str, patterns: Sequence[str]) -> Callable[[str], bool]:
    try:
        return matcher(patterns)
    except ValueError as error:
        raise ConfigError(f"{key}: {error}.", "Write patterns as in .gitignore.") from None


def _is_secret(name: str) -> bool:
    return name in _SECRETS or name.startswith(".env.")


def _is_compiled(name: str) -> bool:
    return name.rstrip("0123456789.").endswith(".so") or name.endswith(_COMPILED)


def _package(
    root: Path, package: str, exclude: Sequence[str], include: Sequence[str], problems: Problems
) -> dict[str, Path]:
    start, rules = _package_path(root, package), _Rules(root, exclude, include)
    parent = os.path.join(os.path.dirname(start), "")
    ignored = False

    def wanted(entry: Entry) -> bool:
        nonlocal ignored
        ignored |= entry.ignored and entry.name.endswith(".py")
        member = entry.path.removeprefix(parent)
        return entry.name != ".gitignore" and rules.admit(entry, entry.path, member)

    paths = list(Walk(root, wanted, problems).files(start))
    if ignored and not paths:
        hint = f"To ship it all the same, add `include: [{start}]` to wheelkiln.yaml."
        raise ConfigError(f"packages: .gitignore leaves nothing of {start}.", hint)
    return {path.removeprefix(parent): root / path for path in paths}


def _package_path(root: Path, package: str) -> str:
    path = os.path.relpath(root / package, root)
    if fault := location_fault(root, path):
        raise ConfigError(f"packages: {package} {fault}")
    if path == "." or not (path.endswith(".py") or (root / path).is_dir()):
        hint = "Name a folder inside the project, such as src/NAME, or a .py file."
        raise ConfigError(f"packages: {package} is not a package or module.", hint)
    return path


def _ignore_files_above(root: Path, files: Iterable[str]) -> list[str]:
    """With these, a wheel built from the sdist leaves out what one from the tree does."""
    parents = {os.path.dirname(file) for file in files}
    folders = {folder for parent in parents for folder in (Path(parent), *Path(parent).parents)}
    return [str(f / ".gitignore") for f in folders if (root / f / ".gitignore").is_file()]
