"""Turns one traced extension into the keys of a target, and says what has no place there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from wheelkiln.errors import ConfigError
from wheelkiln.gpu.nvidia import capabilities
from wheelkiln.migrate.survey import defines_module, find_libraries_used
from wheelkiln.migrate.torchsetup.tracing import OF_TORCH, Extension, Leftover
from wheelkiln.migrate.torchsetup.values import Unknown, Word, is_known
from wheelkiln.toolchain.libraries import condition_of

TARGET_KEYS = ("sources", "include_dirs", "defines", "copts", "cxxopts", "linkopts", "deps")
UNREADABLE = "is left out: only running setup.py would tell what it gives"
_WITH_VALUE = re.compile(
    r"-X\w+|-[DUIt]|-(gencode|arch|code|ccbin|std|rdc|isystem|include|maxrregcount|diag-suppress)"
    r"|--(generate-code|gpu-\w+|compiler-\w+|ptxas-options|std|threads|relocatable-device-code)"
)
_GPUS = re.compile(r"(-gencode|-arch|-code|--generate-code|--gpu-architecture|--gpu-code)[= ](.*)")
_RELOCATABLE = re.compile(r"(-rdc|--relocatable-device-code)[= ]true|-dc|--device-c")
_REGISTERS = re.compile(r"TORCH_LIBRARY\w*\s*\(")
_LINKED_ANYWAY = re.compile(r"c10\w*|torch\w*|cudart")

Option = tuple[Word, ...]  # a flag, with its value if that is a word of its own


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


class Converted:
    def __init__(self, root: Path, extension: Extension, has_cuda: bool) -> None:
        self._root, self._node, self._has_cuda = root, extension.node, has_cuda
        self.keys: dict[str, list[str]] = {key: [] for key in TARGET_KEYS}
        self.nvcc: list[Option] = []
        self.settings: dict[str, str] = {}
        self.capabilities: list[str] = []
        self.leftovers: list[Leftover] = []
        arguments = dict(extension.arguments)
        self.name = next(self._words([arguments.pop("name", Unknown(self._node))]), "")
        for key in sorted(arguments, key=lambda key: key != "sources"):
            self._argument(str(key), arguments[key])
        code = "\n".join((root / file).read_text("latin-1") for file in self.keys["sources"])
        self._add_deps(code, extension.kind in OF_TORCH)
        self._check_entry(code)

    def fault(self) -> str:
        """Why it cannot be a target."""
        if not all(part.isidentifier() and part.isascii() for part in self.name.split(".")):
            return "is left out: its name is unknown, or is not that of a module"
        return "" if self.keys["sources"] else "is left out: none of its sources is known"

    def _argument(self, key: str, value: Any) -> None:
        match key:
            case "sources":
                files = self._paths(value, is_directory=False)
                self.keys[key] += (f for f in files if self._has_cuda or not f.endswith(".cu"))
            case "include_dirs":
                self.keys[key] += self._paths(value, is_directory=True)
            case "define_macros":
                self.keys["defines"] += self._macros(value)
            case "undef_macros":
                self.keys["copts"] += (f"-U{name}" for name in self._words(value))
            case "extra_compile_args":
                self._compile_args(value)
            case "extra_link_args":
                self.keys["linkopts"] += (word for o in self._options(value) for word in o)
            case "library_dirs":
                self.keys["linkopts"] += (f"-L{f}" for f in self._paths(value, is_directory=True))
            case "libraries":
                self._libraries(value)
            case _:
                self._other_argument(key, value)

    def _other_argument(self, key: str, value: Any) -> None:
        match key:
            case "dlink" if value is True:
                self.settings["cuda.separable"] = "true"
            case "depends" | "language":  # The compiler and the suffixes tell both.
                pass
            case _ if not is_known(value):
                self._leave(value, UNREADABLE)
            case "py_limited_api" if value:
                self._leave(key, "is left out: set abi3 to the oldest Python that you support")
            case _ if value:
                self._leave(key, "is left out: no key of a target means the same")

    def _leave(self, value: Any, reason: str) -> None:
        if isinstance(value, Unknown):
            self.leftovers.append(Leftover.of(value.node, UNREADABLE))
        elif isinstance(value, list | tuple) and not is_known(value):
            for item in value:
                self._leave(item, reason)
        else:
            text = str(value).replace(f"{self._root}/", "")
            self.leftovers.append(Leftover(getattr(value, "line", self._node.lineno), text, reason))

    def _words(self, value: Any) -> Iterator[Word]:
        for item in _listed(value):
            if not isinstance(item, str | PurePosixPath) or not str(item).isprintable():
                self._leave(item, "is left out: it is not one line of text")
            elif str(item).strip():
                yield Word(str(item), getattr(item, "line", self._node.lineno))

    def _paths(self, value: Any, is_directory: bool) -> Iterator[str]:
        for word in self._words(value):
            path = Path(os.path.normpath(self._root / word))
            if not path.is_relative_to(self._root):
                self._leave(word, "is left out: it is outside the project")
            elif not (os.path.isdir if is_directory else os.path.isfile)(path):
                self._leave(word, "is left out: it does not exist")
            else:
                yield path.relative_to(self._root).as_posix()

    def _macros(self, value: Any) -> Iterator[str]:
        for macro in _listed(value):
            is_pair = isinstance(macro, list | tuple) and is_known(macro)
            text = "=".join(str(part) for part in macro if part is not None) if is_pair else ""
            if re.fullmatch(r"(?a)[A-Za-z_]\w*(=.*)?", text) and text.isprintable():
                yield text
            else:
                self._leave(macro, "is left out: it is not a macro's name and value")

    def _options(self, value: Any) -> Iterator[Option]:
        """A flag whose value is unknown goes with it, or it would take the next flag instead."""
        items = iter(_listed(value))
        for item in items:
            takes_value = isinstance(item, str) and _WITH_VALUE.fullmatch(item)
            group = [item, next(items, "")] if takes_value else [item]
            words = tuple(self._words(group))
            if len(words) == len(group) and item not in ("-Wl", "-Wa", "-Wp"):
                # Compilers run in the project's directory, wherever that is checked out.
                yield tuple(Word(w.replace(f"{self._root}/", ""), w.line) for w in words)
            elif words:
                self._leave(words[0], "is left out: its value is unknown")

    def _compile_args(self, value: Any) -> None:
        by_compiler = value if isinstance(value, dict) else dict.fromkeys(("cxx", "nvcc"), value)
        suffixes = {os.path.splitext(source)[1] for source in self.keys["sources"]}
        for compiler, flags in by_compiler.items():
            if compiler == "cxx" and suffixes - {".cu"}:
                # Only copts reaches C, but it also reaches the host side of CUDA.
                options = filter(self._is_for_compiler, self._options(flags))
                key = "copts" if ".c" in suffixes else "cxxopts"
                self.keys[key] += (word for option in options for word in option)
            elif compiler == "nvcc" and ".cu" in suffixes:
                self.nvcc += filter(self._is_for_compiler, self._options(flags))
            elif compiler not in ("cxx", "nvcc"):
                self._leave(flags, "is left out: it is for neither cxx nor nvcc")

    def _is_for_compiler(self, option: Option) -> bool:
        """Otherwise a setting takes its place."""
        text = Word(" ".join(option), option[0].line)
        if standard := re.fullmatch(r"--?std[= ](?:c|gnu)\+\+(\d\w)", text):
            if standard[1].startswith("2"):
                self.settings["cxx_standard"] = text.replace(" ", "=").partition("=")[2]
            else:
                self._leave(text, "is left out: the standard is the one that torch needs")
        elif gpus := _GPUS.fullmatch(text):
            self._gpus(text, gpus[2])
        elif _RELOCATABLE.fullmatch(text):
            self.settings["cuda.separable"] = "true"
        elif re.match("-ccbin|--compiler-bindir", text):
            self._leave(text, "is left out: the setting cxx names the host compiler")
        else:
            return True
        return False

    def _gpus(self, flag: Word, value: str) -> None:
        codes = re.findall(r"(?:sm|compute)_\w+", value.rpartition("code=")[2])
        codes = [code.replace("compute_", "ptx_") for code in codes]
        if flag.startswith(("-arch", "--gpu-architecture")):  # That is machine code and PTX.
            codes += [code.replace("sm_", "ptx_") for code in codes]
        try:
            self.capabilities += capabilities.canonical(codes or [value])
        except ConfigError:
            self._leave(flag, "is left out: list the GPUs in cuda.capabilities")

    def _libraries(self, value: Any) -> None:
        for name in (name for name in self._words(value) if not _LINKED_ANYWAY.fullmatch(name)):
            dep = "cuda_driver" if name == "cuda" else name.lower()
            if condition_of(dep) != "cuda":
                self.keys["linkopts"].append(f"-l{name}")
            elif self._has_cuda:
                self.keys["deps"].append(dep)

    def _add_deps(self, code: str, is_of_torch: bool) -> None:
        used = (
            library.name
            for library in find_libraries_used(code)
            if library.is_python_package or (library.condition == "cuda" and self._has_cuda)
        )
        deps = [*(["torch"] if is_of_torch else []), *used, *self.keys["deps"]]
        bundled = ("pybind11",) if "torch" in deps else ()  # torch brings its own.
        self.keys["deps"] = [dep for dep in dict.fromkeys(deps) if dep not in bundled]

    def _check_entry(self, code: str) -> None:
        # torch's tutorial omits PyMODINIT_FUNC, which works only while no symbol is hidden.
        if re.search(r"PyObject\s*\*\s*PyInit_", code):
            self.keys["copts"].append("-fvisibility=default")
        is_cython = any(file.endswith(".pyx") for file in self.keys["sources"])
        gets_module = "torch" in self.keys["deps"] and _REGISTERS.search(code)
        if not (self.fault() or is_cython or gets_module or defines_module(code)):
            reason = "seems to define no module: if so, move it to libraries, with shared: true"
            self._leave(self.name, reason)
