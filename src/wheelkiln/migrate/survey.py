"""Looks at a tree's C, C++, CUDA and Cython files, and proposes targets for them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.migrate.setuppy import stated_extensions
from wheelkiln.toolchain.libraries import KNOWN
from wheelkiln.toolchain.libraries.model import KnownLibrary

_SOURCES, _HEADERS = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx"), (".h", ".hh", ".hpp", ".cuh")
_NOT_THE_PRODUCT = re.compile(r"(^|/)(tests?|benchmarks?|bench|examples?|docs?|tools|fuzz\w*)/")
_MODULE = re.compile(r"(?:PYBIND11_MODULE|NB_MODULE)\s*\(\s*(\w+)|PyInit_(\w+)\s*\([^)]*\)\s*\{")


class Proposed(NamedTuple):
    name: str
    is_extension: bool
    sources: list[str]
    cuda_sources: list[str]
    include_dirs: list[str]
    deps: list[str]
    cuda_deps: list[str]


def propose(root: Path, files: Sequence[str], packages: Sequence[str]) -> list[Proposed]:
    files = [name for name in files if not _NOT_THE_PRODUCT.search(name)]
    stems = [name.removesuffix(".pyx") for name in files if name.endswith(".pyx")]
    from_cython = {stem + suffix for stem in stems for suffix in (".c", ".cpp")}
    native = (name for name in files if name.endswith((*_SOURCES, *_HEADERS)))
    texts = {name: (root / name).read_text("latin-1") for name in native if name not in from_cython}
    sources = [name for name in texts if name.endswith(_SOURCES)]
    modules = {name: module for name in sources if (module := _module(name, texts[name], packages))}
    owned = _extensions(modules, sources, stated := stated_extensions(root))
    if len(owned) == 1:
        return [_extension(module, sources, texts, files) for module in owned]
    extensions = [_extension(module, own, texts, files) for module, own in owned.items()]
    for_cpu = {name for name, listed in stated if not any(f.endswith(".cu") for f in listed)}
    extensions = [each if each.name in for_cpu else _only_with_cuda(each) for each in extensions]
    taken = {file for own in owned.values() for file in own}
    if not (common := [name for name in sources if name not in taken]):
        return extensions
    library = _extension(_unused("native", owned), common, texts, files)
    library = library._replace(is_extension=False)
    users = (each._replace(deps=[library.name, *each.deps], include_dirs=[]) for each in extensions)
    return [library, *users]


def _extensions(
    modules: dict[str, str], sources: list[str], stated: list[tuple[str, list[str]]]
) -> dict[str, list[str]]:
    """The sources of each, by a name that no other has. setup.py knows best, where it says."""
    owned: dict[str, list[str]] = {}
    for file, guess in sorted(modules.items(), key=lambda item: item[0].endswith(".cu")):
        # A setup.py may build one file under two names, or one name with and without CUDA.
        listed_by_name: dict[str, list[str]] = defaultdict(list)
        for name, listed in (call for call in stated if file in call[1]):
            listed_by_name[name] += (each for each in listed if each not in modules)
        for name, listed in (listed_by_name or {guess: []}).items():
            unused = _unused(_importable(name), owned)
            owned[unused] = [each for each in sources if each == file or each in listed]
            if unused != name:
                message = f"{file} is written as the extension {unused}, as it cannot be {name}."
                console.warn(f"{message} Check that name in wheelkiln.yaml.")
    return owned


def _importable(name: str) -> str:
    return ".".join(re.sub(r"(?a)\W|^(?=\d)|^$", "_", part) for part in name.split("."))


def _unused(name: str, taken: Container[str]) -> str:
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(each for each in names if each not in taken)


def _only_with_cuda(extension: Proposed) -> Proposed:
    """Beside other extensions, one with kernels of its own is the package's GPU part."""
    if not extension.cuda_sources:
        return extension
    return extension._replace(sources=[], cuda_sources=extension.sources + extension.cuda_sources)


def _extension(name: str, own: list[str], texts: dict[str, str], files: Sequence[str]) -> Proposed:
    code = "\n".join(texts[file] for file in texts if file in own or file.endswith(_HEADERS))
    used = libraries_used(code)
    deps = [known.name for known in used if not known.condition]
    return Proposed(
        name,
        True,
        as_globs([file for file in own if not file.endswith(".cu")], files),
        as_globs([file for file in own if file.endswith(".cu")], files),
        sorted({m[0] for file in texts if (m := re.match(r"(.*/)?include(?=/)", file))}),
        [dep for dep in deps if not (dep == "pybind11" and "torch" in deps)],
        [known.name for known in used if known.condition == "cuda"],
    )


def libraries_used(code: str) -> list[KnownLibrary]:
    return [known for known in KNOWN.values() if known.usage and re.search(known.usage, code)]


def defines_module(code: str) -> bool:
    return bool(_MODULE.search(code))


def _module(file: str, text: str, packages: Sequence[str]) -> str:
    found = _MODULE.search(text)
    name = Path(file).stem if file.endswith(".pyx") else found and (found[1] or found[2])
    if not name:
        return ""
    name = "_C" if name == "TORCH_EXTENSION_NAME" else name
    directories = [package for package in packages if not package.endswith(".py")]
    for package in (package for package in directories if file.startswith(f"{package}/")):
        inside = Path(file).parent.relative_to(Path(package).parent).parts
        return ".".join((*(part for part in inside if part not in ("src", "csrc")), name))
    return ".".join((*(Path(package).name for package in directories[:1]), name))


def as_globs(own: Sequence[str], files: Sequence[str]) -> list[str]:
    """DIRECTORY/*.cpp wherever that means exactly these files."""
    groups = defaultdict(list)
    for file in files:
        groups[posixpath.join(posixpath.dirname(file), f"*{Path(file).suffix}")].append(file)
    whole = {
        file: glob for glob, group in groups.items() if set(group) <= set(own) for file in group
    }
    return list(dict.fromkeys(whole.get(file, file) for file in own))
