"""Decides what is true of a build, and so which parts of its targets count."""

from typing import NamedTuple

from wheelkiln.config import settings
from wheelkiln.config.project import BUILT_IN_CONDITIONS, Project
from wheelkiln.config.resolve import Settings
from wheelkiln.config.targets import Target
from wheelkiln.toolchain import choice, cudasearch
from wheelkiln.toolchain.libraries import tensorrt
from wheelkiln.toolchain.libraries.model import Context


class Conditions(NamedTuple):
    words: frozenset[str]
    targets: tuple[Target, ...]
    decisions: tuple[str, ...]


def decide(project: Project, resolved: Settings) -> Conditions:
    cpu = choice.target_cpu(resolved)
    words, decisions = _plain_words(resolved), []
    cuda = resolved[settings.CUDA_ENABLE]
    if cuda == "auto":
        cuda = "on" if cudasearch.is_available(project.root, resolved) else "off"
        decisions.append(_decision("cuda", cuda, f"CUDA toolkit for {cpu}"))
    if cuda == "on":
        words.add("cuda")
    if (trt := resolved[settings.TENSORRT_ENABLE]) != "off" and _would_use_tensorrt(project, words):
        if trt == "auto":
            trt = "on" if tensorrt.find(Context(project.root, resolved, cpu)) else "off"
            decisions.append(_decision("tensorrt", trt, "TensorRT"))
        if trt == "on":
            words.add("tensorrt")
    targets = tuple(declared.under(words) for declared in project.targets)
    return Conditions(frozenset(words), targets, tuple(decisions))


def as_built(project: Project, resolved: Settings, *, has_cuda: bool) -> list[Target]:
    """For judging a wheel, perhaps on a machine that could not have built it."""
    on = {"cuda": has_cuda, "tensorrt": resolved[settings.TENSORRT_ENABLE] == "on"}
    words = _plain_words(resolved) | {word for word, is_on in on.items() if is_on}
    return [declared.under(words) for declared in project.targets]


def _plain_words(resolved: Settings) -> set[str]:
    # A config that has the name of such a word does not make it true: its settings do.
    configs = set(resolved.configs).difference(BUILT_IN_CONDITIONS)
    return {resolved[settings.MODE], choice.target_cpu(resolved), *configs}


def _would_use_tensorrt(project: Project, words: set[str]) -> bool:
    deps = (dep for target in project.targets for dep in target.under({*words, "tensorrt"}).deps)
    return any(dep.text.lower() == tensorrt.NAME for dep in deps)


def _decision(group: str, outcome: str, sought: str) -> str:
    article = "a" if outcome == "on" else "no"
    return f"{group}.enable is auto, so {outcome}: {article} {sought} was found."
