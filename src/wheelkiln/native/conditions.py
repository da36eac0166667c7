"""Decides what is true of a build, and so which parts of its targets count."""

from typing import NamedTuple

from wheelkiln.config import settings
from wheelkiln.config.project import BUILD_WORDS, Project
from wheelkiln.config.resolve import Settings
from wheelkiln.config.targets import Target
from wheelkiln.toolchain import choice, cudasearch
from wheelkiln.toolchain.libraries import tensorrt
from wheelkiln.toolchain.libraries.model import Context


class Conditions(NamedTuple):
    words: frozenset[str]
    targets: tuple[Target, ...]
    decisions: tuple[str, ...]


def decide(project: Project, chosen: Settings) -> Conditions:
    cpu = choice.target_cpu(chosen)
    words, decisions = _plain_words(chosen), []
    cuda = chosen[settings.CUDA_ENABLE]
    if cuda == "auto":
        cuda = "on" if cudasearch.is_available(project.root, chosen) else "off"
        decisions.append(_decision("cuda", cuda, f"CUDA toolkit for {cpu}"))
    if cuda == "on":
        words.add("cuda")
    if (trt := chosen[settings.TENSORRT_ENABLE]) != "off" and _would_use_tensorrt(project, words):
        if trt == "auto":
            trt = "on" if tensorrt.find(Context(project.root, chosen, cpu)) else "off"
            decisions.append(_decision("tensorrt", trt, "TensorRT"))
        if trt == "on":
            words.add("tensorrt")
    targets = tuple(declared.under(words) for declared in project.targets)
    return Conditions(frozenset(words), targets, tuple(decisions))


def as_built(project: Project, chosen: Settings, *, has_cuda: bool) -> list[Target]:
    """For judging a wheel, perhaps on a machine that could not have built it."""
    on = {"cuda": has_cuda, "tensorrt": chosen[settings.TENSORRT_ENABLE] == "on"}
    words = _plain_words(chosen) | {word for word, is_on in on.items() if is_on}
    return [declared.under(words) for declared in project.targets]


def _plain_words(chosen: Settings) -> set[str]:
    # A config that has the name of such a word does not make it true: its settings do.
    configs = set(chosen.configs).difference(BUILD_WORDS)
    return {chosen[settings.MODE], choice.target_cpu(chosen), *configs}


def _would_use_tensorrt(project: Project, words: set[str]) -> bool:
    deps = (dep for target in project.targets for dep in target.under({*words, "tensorrt"}).deps)
    return any(dep.text.lower() == tensorrt.NAME for dep in deps)


def _decision(group: str, outcome: str, sought: str) -> str:
    article = "a" if outcome == "on" else "no"
    return f"{group}.enable is auto, so {outcome}: {article} {sought} was found."
