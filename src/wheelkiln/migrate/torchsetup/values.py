"""The values that tracing a setup.py deals in, and the few functions that it may apply to them."""

import ast
import glob
import itertools
import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

from wheelkiln.patterns import normal, relative, slashed


@dataclass(frozen=True)
class Unknown:
    """What only running the code would tell. It can be an item of a list that is known."""

    node: ast.expr | ast.stmt
    name: str = ""  # such as os.path.join, for what is imported or built in

    def __bool__(self) -> bool:
        raise ValueError("unknown")


class Word(str):
    """Text that remembers the line on which it was made."""

    line: int

    def __new__(cls, text: str, line: int) -> Self:
        word = super().__new__(cls, text)
        word.line = line
        return word


def is_known(value: object) -> bool:
    if isinstance(value, dict):
        return is_known(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_known, value))
    return not isinstance(value, Unknown)


def known(value: Any) -> Any:
    if not is_known(value):
        raise ValueError("unknown")
    return value


def as_items(value: Any) -> list[Any]:
    return [value] if isinstance(value, Unknown) else list(value)


def constants(root: Path, has_cuda: bool) -> dict[str, object]:
    """A build on Linux, and not for AMD's GPUs."""
    of_torch = dict.fromkeys(("ROCM_HOME", "HIP_HOME", "IS_HIP_EXTENSION", "IS_WINDOWS"))
    return {
        "__file__": slashed(root / "setup.py"),
        "__name__": "__main__",
        "sys.platform": "linux",
        "os.name": "posix",
        "os.sep": "/",
        "os.path.sep": "/",
        **{f"torch.utils.cpp_extension.{name}": value for name, value in of_torch.items()},
        "torch.version.hip": None,
        **({} if has_cuda else dict.fromkeys(SET_WITH_CUDA)),
    }


# With CUDA these are true, though their text is unknown.
SET_WITH_CUDA = ("torch.utils.cpp_extension.CUDA_HOME", "torch.version.cuda")
_OF_TEXT = (
    *("startswith", "endswith", "split", "rsplit", "strip", "lstrip", "rstrip", "lower", "upper"),
    *("replace", "join", "format", "removeprefix", "removesuffix"),
)
_OF_PATHS = ("join", "dirname", "basename", "normpath", "splitext", "split")


def functions(root: Path, has_cuda: bool) -> dict[str, Callable[..., Any]]:
    """None of them writes, or reads more than the names of files."""

    def at(path: Any) -> Path:
        return Path(root, os.fspath(path))  # Joined by its parts, it would lose its drive's root.

    def absolute(path: Any) -> str:
        return normal(at(path))

    def matches(pattern: Any, recursive: bool = False) -> list[str]:
        if not Path(absolute(pattern)).is_relative_to(root):
            raise ValueError("outside the project")
        return sorted(map(slashed, glob.glob(str(pattern), root_dir=root, recursive=recursive)))

    def in_directory(directory: PurePosixPath, pattern: str) -> list[PurePosixPath]:
        return list(map(PurePosixPath, matches(f"{glob.escape(str(directory))}/{pattern}", True)))

    return {
        "str": str,
        "int": int,
        "bool": bool,
        "len": len,
        "os.fspath": os.fspath,
        **{f"str.{name}": getattr(str, name) for name in _OF_TEXT},
        **{f"os.path.{name}": getattr(posixpath, name) for name in _OF_PATHS},
        **dict.fromkeys(("os.path.abspath", "os.path.realpath"), absolute),
        **dict.fromkeys(("os.path.exists", "Path.exists"), lambda path: at(path).exists()),
        **dict.fromkeys(("os.path.isdir", "Path.is_dir"), lambda path: at(path).is_dir()),
        **dict.fromkeys(("os.path.isfile", "Path.is_file"), lambda path: at(path).is_file()),
        **dict.fromkeys(("glob.glob", "glob.iglob"), matches),
        **dict.fromkeys(("Path.resolve", "Path.absolute"), lambda p: PurePosixPath(absolute(p))),
        "os.path.relpath": lambda path, start=".": relative(at(start), at(path)),
        "os.getcwd": lambda: slashed(root),
        "pathlib.Path": PurePosixPath,
        "Path.joinpath": PurePosixPath.joinpath,
        "Path.relative_to": PurePosixPath.relative_to,
        "Path.as_posix": str,
        "Path.glob": in_directory,
        "Path.rglob": lambda directory, pattern: in_directory(directory, f"**/{pattern}"),
        "sorted": sorted,
        "zip": lambda *lists: list(zip(*lists, strict=False)),
        "itertools.product": lambda *lists: list(itertools.product(*lists)),
        "platform.system": lambda: "Linux",
        "torch.backends.openmp.is_available": lambda: True,
        "torch.backends.cuda.is_built": lambda: has_cuda,
        "torch.cuda.is_available": lambda: has_cuda,
    }


# These take containers of which only a part is known.
OF_CONTAINERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("list", "tuple", "list.copy"), lambda items=(): as_items(items)),
    **dict.fromkeys(("dict", "dict.copy"), dict),
    "list.append": list.append,
    "list.insert": list.insert,
    "list.remove": list.remove,
    "list.extend": lambda items, more: items.extend(as_items(more)),
    "dict.items": lambda mapping: list(mapping.items()),
    **{f"dict.{name}": getattr(dict, name) for name in ("get", "setdefault", "update")},
}
