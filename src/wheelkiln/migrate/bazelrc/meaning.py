"""What Bazel's options mean as settings."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from wheelkiln.config.settings import MODES
from wheelkiln.errors import ConfigError, Location
from wheelkiln.gpu.nvidia import dialects
from wheelkiln.migrate.bazelrc.options import Option, switch

# Settings by key. A list appends, a mapping merges, and anything else replaces.
Values = dict[str, Any]

_FLAGS = {f"--{kind}": f"{kind}s" for kind in ("copt", "conlyopt", "cxxopt", "linkopt")}
_CHOICES: dict[str, tuple[str, dict[str, str]]] = {
    "--compilation_mode": ("mode", {mode: mode for mode in MODES}),
    "--cpu": ("cpu", {"k8": "x86_64", "x86_64": "x86_64", "aarch64": "aarch64"}),
    "--strip": ("strip", {"always": "on", "never": "off", "sometimes": "auto"}),
    "--@local_config_cuda//:cuda_compiler": ("cuda.compiler", {"nvcc": "nvcc", "clang": "clang"}),
}
_CUDA_SWITCH = re.compile(r"--(no)?@(local_config_cuda//:enable_cuda|rules_cuda//cuda:enable)")


class Meaningless(Exception):
    """The text is the reason."""


def _capabilities(text: str) -> Values:
    try:
        if listed := dialects.tensorflow(text, Location("")):
            return {"cuda.capabilities": listed}
    except ConfigError as error:
        raise Meaningless(f"is broken: {error.problems[0].message}") from None
    raise Meaningless("names no capability")


def _cuda_version(text: str) -> Values:
    if not (version := re.match(r"[0-9]{1,2}(\.[0-9]{1,2})?(?![0-9])", text)):
        raise Meaningless("is no version")
    return {"cuda.version": version[0]}


_VARIABLES: dict[str, Callable[[str], Values]] = {
    "TF_NEED_CUDA": lambda text: {"cuda.enable": "on" if text == "1" else "off"},
    "TF_NEED_TENSORRT": lambda text: {"tensorrt.enable": "on" if text == "1" else "off"},
    "TF_CUDA_CLANG": lambda text: {"cuda.compiler": "clang" if text == "1" else "nvcc"},
    "TF_NVCC_CLANG": lambda text: (
        {"cuda.compiler": "nvcc", "host_compiler": "clang"}
        if text == "1"
        else {"host_compiler": "auto"}
    ),
    "TF_CUDA_COMPUTE_CAPABILITIES": _capabilities,
    "HERMETIC_CUDA_COMPUTE_CAPABILITIES": _capabilities,
    "TF_CUDA_VERSION": _cuda_version,
    "HERMETIC_CUDA_VERSION": _cuda_version,
    "CUDA_TOOLKIT_PATH": lambda text: {"cuda.root": text},
    "CC": lambda text: {"cc": (text,)},
    "CXX": lambda text: {"cxx": (text,)},
}


def meaning(option: Option) -> Values:
    name, value = option.name, option.value or ""
    if not value.isprintable():
        raise Meaningless("holds a control character")
    if name in _FLAGS and value:
        return {_FLAGS[name]: [value]}
    if name in _CHOICES:
        key, choices = _CHOICES[name]
        if value not in choices:
            raise Meaningless(f"is none of {', '.join(choices)}")
        return {key: choices[value]}
    if _CUDA_SWITCH.fullmatch(name) and switch(option) is not None:
        return {"cuda.enable": "on" if switch(option) else "off"}
    if name in ("--action_env", "--repo_env"):
        return _variable(name, value)
    if name == "--per_file_copt":
        return {"per_file": [_file_rule(value)]}
    if name == "--jobs" and re.fullmatch("[1-9][0-9]{0,5}", value):
        return {"jobs": int(value)}
    raise Meaningless(
        "is a value for select(), and no macro" if name == "--define" else "has no meaning here"
    )


def merged(parts: Iterable[Values]) -> Values:
    total: Values = {}
    for key, value in (item for part in parts for item in part.items()):
        if isinstance(value, list):
            total.setdefault(key, []).extend(value)
        elif isinstance(value, dict):
            total.setdefault(key, {}).update(value)
        else:
            total[key] = value
    return total


def as_settings(values: Values) -> Values:
    """Bazel keeps two environments, and the one for compilers counts more."""
    env = values.get("--repo_env", {}) | values.get("--action_env", {})
    plain = {key: value for key, value in values.items() if not key.startswith("--")}
    return plain | ({"env": env} if env else {})


def _variable(flag: str, assignment: str) -> Values:
    name, equals, text = assignment.partition("=")
    if not equals:
        raise Meaningless("is not needed: compilers inherit the environment")
    if not re.fullmatch(r"(?a)[A-Za-z_]\w*", name):
        raise Meaningless("has no valid name")
    return _VARIABLES[name](text) if name in _VARIABLES and text else {flag: {name: text}}


def _file_rule(text: str) -> Values:
    filters, at, flags = text.partition("@")
    regexes, copts = (
        [p.replace("\\,", ",") for p in re.split(r"(?<!\\),", t) if p] for t in (filters, flags)
    )
    if not (at and copts):
        raise Meaningless("is broken: it must be REGEXES@FLAGS")
    included = [regex.removeprefix("+") for regex in regexes if not regex.startswith("-")]
    excluded = [regex[1:] for regex in regexes if regex.startswith("-")]
    try:
        for regex in (*included, *excluded):
            re.compile(regex)
    except (re.error, OverflowError, RecursionError) as error:
        raise Meaningless(f"is no regular expression for Python: {error}") from None
    # Bazel also tries labels such as //pkg:file.cc, and here there are only paths.
    if any(regex.startswith(("//", "^//")) for regex in (*included, *excluded)):
        raise Meaningless("matches Bazel's labels, and not paths")
    return {
        "regex": included or [""],
        **({"exclude_regex": excluded} if excluded else {}),
        "copts": copts,
    }
