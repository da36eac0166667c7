"""Translates single options of Bazel's into wheelkiln's settings."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from wheelkiln.config.settings import MODES
from wheelkiln.errors import ConfigError, Location
from wheelkiln.gpu.nvidia import dialects
from wheelkiln.migrate.bazelrc.options import Option
from wheelkiln.migrate.bazelrc.privacy import hide_secrets

# Settings by key. When they are merged, a list appends, a dict updates, and anything else
# replaces: so a setting of several words that must replace is a tuple. Bazel's two environments
# stay apart under the keys --repo_env and --action_env, until `join_environments`.
Values = dict[str, Any]


class _Choice(NamedTuple):
    """The setting for an option that takes one of a few words."""

    setting: str
    value_by_bazel_value: dict[str, str]


class _Switch(NamedTuple):
    """The settings for a variable that is on when it is 1, and off otherwise."""

    when_on: Values
    when_off: Values


_SETTING_BY_FLAG_OPTION = {
    "--copt": "copts",
    "--conlyopt": "conlyopts",
    "--cxxopt": "cxxopts",
    "--linkopt": "linkopts",
}
_CHOICES = {
    "--compilation_mode": _Choice("mode", {mode: mode for mode in MODES}),
    "--cpu": _Choice("cpu", {"k8": "x86_64", "x86_64": "x86_64", "aarch64": "aarch64"}),
    "--strip": _Choice("strip", {"always": "on", "never": "off", "sometimes": "auto"}),
    "--@local_config_cuda//:cuda_compiler": _Choice(
        "cuda.compiler", {"nvcc": "nvcc", "clang": "clang"}
    ),
}
_SWITCH_VARIABLES = {
    "TF_NEED_CUDA": _Switch({"cuda.enable": "on"}, {"cuda.enable": "off"}),
    "TF_NEED_TENSORRT": _Switch({"tensorrt.enable": "on"}, {"tensorrt.enable": "off"}),
    "TF_CUDA_CLANG": _Switch({"cuda.compiler": "clang"}, {"cuda.compiler": "nvcc"}),
    "TF_NVCC_CLANG": _Switch(
        {"cuda.compiler": "nvcc", "host_compiler": "clang"}, {"host_compiler": "auto"}
    ),
}
_ENVIRONMENT_OPTIONS = ("--repo_env", "--action_env")
_CUDA_SWITCH = re.compile(r"--(no)?@(local_config_cuda//:enable_cuda|rules_cuda//cuda:enable)")
# The 12 or 12.3 at the start of a version such as 12.3.2.
_CUDA_RELEASE = re.compile(r"[0-9]{1,2}(\.[0-9]{1,2})?(?![0-9])")
_JOB_COUNT = re.compile("[1-9][0-9]{0,5}")
_VARIABLE_NAME = re.compile(r"(?a)[A-Za-z_]\w*")
_UNESCAPED_COMMA = re.compile(r"(?<!\\),")


class UntranslatableError(Exception):
    """An option has no counterpart in wheelkiln. The text ends a sentence that says why."""


def translate_option(option: Option) -> Values:
    """Return the settings that do what an option does. Raise UntranslatableError if none do."""
    name = option.name
    value = option.value or ""
    if not value.isprintable():
        raise UntranslatableError("holds a control character")
    if name in _SETTING_BY_FLAG_OPTION and value:
        return {_SETTING_BY_FLAG_OPTION[name]: [value]}
    if name in _CHOICES:
        return _translate_choice(_CHOICES[name], value)
    if _CUDA_SWITCH.fullmatch(name) and option.as_boolean() is not None:
        return {"cuda.enable": "on" if option.as_boolean() else "off"}
    if name in _ENVIRONMENT_OPTIONS:
        return _translate_variable(name, value)
    if name == "--per_file_copt":
        return {"per_file": [_translate_per_file_copt(value)]}
    if name == "--jobs" and _JOB_COUNT.fullmatch(value):
        return {"jobs": int(value)}
    if name == "--define":
        raise UntranslatableError("is a value for select(), and no macro")
    raise UntranslatableError("has no meaning here")


def merge_values(layers: Iterable[Values]) -> Values:
    """Return the settings after all layers: lists append, dicts update, and the rest replaces."""
    merged: Values = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, list):
                merged.setdefault(key, []).extend(value)
            elif isinstance(value, dict):
                merged.setdefault(key, {}).update(value)
            else:
                merged[key] = value
    return merged


def join_environments(values: Values) -> Values:
    """Return the settings with Bazel's two environments joined as the one setting `env`.

    --action_env is the one that compilers see, so it wins over --repo_env.
    """
    settings = {key: value for key, value in values.items() if key not in _ENVIRONMENT_OPTIONS}
    env = values.get("--repo_env", {}) | values.get("--action_env", {})
    if env:
        settings["env"] = env
    return settings


def _translate_choice(choice: _Choice, bazel_value: str) -> Values:
    """Return the setting for one of an option's few values, such as strip: on for `always`."""
    if bazel_value not in choice.value_by_bazel_value:
        raise UntranslatableError(f"is none of {', '.join(choice.value_by_bazel_value)}")
    return {choice.setting: choice.value_by_bazel_value[bazel_value]}


def _translate_variable(option_name: str, assignment: str) -> Values:
    """Return the settings for the NAME=VALUE of an --action_env or a --repo_env.

    A variable that has no setting of its own stays a variable, under the option's name.
    """
    name, equals_sign, value = assignment.partition("=")
    if not equals_sign:
        raise UntranslatableError("is not needed: compilers inherit the environment")
    if not _VARIABLE_NAME.fullmatch(name):
        raise UntranslatableError("has no valid name")
    if hide_secrets(assignment) != assignment:
        raise UntranslatableError("may hold a secret: set it in the environment instead")
    settings = _translate_known_variable(name, value) if value else None
    return settings or {option_name: {name: value}}


def _translate_known_variable(name: str, value: str) -> Values | None:
    """Return the settings for CC, CXX or a variable of TensorFlow's build, or else None."""
    if name in _SWITCH_VARIABLES:
        switch = _SWITCH_VARIABLES[name]
        return switch.when_on if value == "1" else switch.when_off
    if name in ("TF_CUDA_COMPUTE_CAPABILITIES", "HERMETIC_CUDA_COMPUTE_CAPABILITIES"):
        return {"cuda.capabilities": _parse_capabilities(value)}
    if name in ("TF_CUDA_VERSION", "HERMETIC_CUDA_VERSION"):
        release = _CUDA_RELEASE.match(value)
        if not release:
            raise UntranslatableError("is no version")
        return {"cuda.version": release.group()}
    if name == "CUDA_TOOLKIT_PATH":
        return {"cuda.root": value}
    if name == "CC":
        return {"cc": (value,)}
    if name == "CXX":
        return {"cxx": (value,)}
    return None


def _parse_capabilities(text: str) -> tuple[str, ...]:
    """Return the GPUs in a list of TensorFlow's, such as 7.5,8.0, as wheelkiln spells them."""
    try:
        capabilities = dialects.tensorflow(text, Location(""))
    except ConfigError as error:
        raise UntranslatableError(f"is broken: {error.problems[0].message}") from None
    if not capabilities:
        raise UntranslatableError("names no capability")
    return capabilities


def _translate_per_file_copt(text: str) -> Values:
    """Return the `per_file` rule for the value of a --per_file_copt, which is REGEXES@FLAGS.

    A regular expression with - in front excludes files. Any other includes them.
    """
    regex_list, at_sign, flag_list = text.partition("@")
    regexes = _split_at_commas(regex_list)
    flags = _split_at_commas(flag_list)
    if not at_sign or not flags:
        raise UntranslatableError("is broken: it must be REGEXES@FLAGS")

    included = [regex.removeprefix("+") for regex in regexes if not regex.startswith("-")]
    excluded = [regex.removeprefix("-") for regex in regexes if regex.startswith("-")]
    _require_path_regexes(included + excluded)

    rule = {"regex": included or [""]}  # The empty one matches every file.
    if excluded:
        rule["exclude_regex"] = excluded
    rule["copts"] = flags
    return rule


def _require_path_regexes(regexes: list[str]) -> None:
    """Raise UntranslatableError unless Python reads each regex, and it is meant for paths."""
    for regex in regexes:
        try:
            re.compile(regex)
        except (re.error, OverflowError, RecursionError) as error:
            raise UntranslatableError(f"is no regular expression for Python: {error}") from None
    # Bazel also tries labels such as //pkg:file.cc, and here there are only paths.
    if any(regex.startswith(("//", "^//")) for regex in regexes):
        raise UntranslatableError("matches Bazel's labels, and not paths")


def _split_at_commas(text: str) -> list[str]:
    """Return the items of a list with commas. A comma after a backslash is part of its item."""
    return [item.replace("\\,", ",") for item in _UNESCAPED_COMMA.split(text) if item]
