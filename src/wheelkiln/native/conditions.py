"""Decides what is true of a build, and so which parts of its targets count."""

from typing import NamedTuple

from wheelkiln.config import Project, Settings, Target, settings
from wheelkiln.config.project import BUILT_IN_CONDITIONS
from wheelkiln.toolchain import cudasearch
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.libraries import condition_of, tensorrt
from wheelkiln.toolchain.libraries.model import Context


class Conditions(NamedTuple):
    true: frozenset[str]
    targets: tuple[Target, ...]
    decisions: tuple[str, ...]


def decide(project: Project, resolved: Settings, env: BuildEnv) -> Conditions:
    true, decisions = _from_settings(resolved), []
    cuda = resolved[settings.CUDA_ENABLE]
    if cuda == "auto":
        cuda = "on" if cudasearch.is_available(env, resolved) else "off"
        decisions.append(_decision("cuda", cuda, f"CUDA toolkit for {resolved.platform.cpu}"))
    if cuda == "on":
        true.add("cuda")
    if (trt := resolved[settings.TENSORRT_ENABLE]) != "off" and _would_use_tensorrt(project, true):
        if trt == "auto":
            trt = "on" if tensorrt.find(Context(env, resolved)) else "off"
            decisions.append(_decision("tensorrt", trt, "TensorRT"))
        if trt == "on":
            true.add("tensorrt")
    targets = tuple(declared.under(true) for declared in project.targets)
    return Conditions(frozenset(true), targets, tuple(decisions))


def as_built(project: Project, resolved: Settings, *, has_cuda: bool) -> list[Target]:
    """For judging a wheel, perhaps on a machine that could not have built it."""
    on = {"cuda": has_cuda, "tensorrt": resolved[settings.TENSORRT_ENABLE] == "on"}
    true = _from_settings(resolved) | {name for name, is_on in on.items() if is_on}
    return [declared.under(true) for declared in project.targets]


def _from_settings(resolved: Settings) -> set[str]:
    # A config that has the name of such a condition does not make it true: its settings do.
    configs = set(resolved.configs).difference(BUILT_IN_CONDITIONS)
    return {resolved[settings.MODE], resolved.platform.cpu, *configs}


def _would_use_tensorrt(project: Project, true: set[str]) -> bool:
    deps = (dep for target in project.targets for dep in target.under({*true, "tensorrt"}).deps)
    return any(condition_of(dep.text) == "tensorrt" for dep in deps)


def _decision(group: str, outcome: str, sought: str) -> str:
    article = "a" if outcome == "on" else "no"
    return f"{group}.enable is auto, so {outcome}: {article} {sought} was found."
