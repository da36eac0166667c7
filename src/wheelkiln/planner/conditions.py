"""Decides what is true of a build, and so which parts of its targets count."""

from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import Project, Settings, Target, settings, texts
from wheelkiln.config.project import BUILT_IN_CONDITIONS
from wheelkiln.patterns import expand
from wheelkiln.planner.sources import any_holds, is_header
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.cuda import cudasearch
from wheelkiln.toolchain.libraries import condition_of, tensorrt
from wheelkiln.toolchain.libraries.model import Context


class Conditions(NamedTuple):
    true: frozenset[str]
    targets: tuple[Target, ...]
    decisions: tuple[str, ...]
    has_rocm: bool = False  # A project's own config can make `when: rocm` true without it.


def decide(project: Project, resolved: Settings, env: BuildEnv) -> Conditions:
    true, decisions = _from_settings(resolved), []
    cuda = resolved[settings.CUDA_ENABLE]
    if cuda == "auto" and resolved[settings.ROCM_ENABLE] == "on":
        decisions.append("cuda.enable is auto, so off: ROCm is on.")
    elif cuda == "auto":
        cuda = "on" if cudasearch.is_available(env, resolved) else "off"
        decisions.append(_decision("cuda", cuda, f"CUDA toolkit for {resolved.platform.cpu}"))
    if cuda == "on":
        true.add("cuda")
    if has_rocm := _has_rocm(resolved, env, decisions, has_cuda=cuda == "on"):
        true.add("rocm")
    if (trt := resolved[settings.TENSORRT_ENABLE]) != "off" and _would_use_tensorrt(project, true):
        if trt == "auto":
            trt = "on" if tensorrt.find(Context(env, resolved)) else "off"
            decisions.append(_decision("tensorrt", trt, "TensorRT"))
        if trt == "on":
            true.add("tensorrt")
    targets, left_out = _targets_under(project, true)
    decisions += (f"{name} is left out: its sources are for other builds." for name in left_out)
    return Conditions(frozenset(true), tuple(targets), tuple(decisions), has_rocm)


def _has_rocm(resolved: Settings, env: BuildEnv, decisions: list[str], *, has_cuda: bool) -> bool:
    if (switch := resolved[settings.ROCM_ENABLE]) == "off":
        return False
    from wheelkiln.toolchain.rocm import rocmsearch

    is_on = rocmsearch.is_wanted(env, resolved, has_cuda=has_cuda)
    if switch == "auto" and has_cuda:
        decisions.append("rocm.enable is auto, so off: CUDA is on.")
    elif switch == "auto":
        decisions.append(_decision("rocm", "on" if is_on else "off", "ROCm"))
    return is_on


def as_built(
    project: Project, resolved: Settings, *, has_cuda: bool, has_rocm: bool = False
) -> list[Target]:
    """For judging a wheel, perhaps on a machine that could not have built it.

    `has_rocm` counts only where rocm.enable is auto.
    """
    on = {"cuda": has_cuda, "tensorrt": resolved[settings.TENSORRT_ENABLE] == "on"}
    on["rocm"] = {"on": True, "off": False}.get(resolved[settings.ROCM_ENABLE], has_rocm)
    true = _from_settings(resolved) | {name for name, is_on in on.items() if is_on}
    return _targets_under(project, true)[0]


def _targets_under(project: Project, true: Set[str]) -> tuple[list[Target], list[str]]:
    """The targets of this build, and the names of the binaries that only other builds have."""
    now = {declared.name.text: declared.under(true) for declared in project.targets}
    ever = {declared.name.text: declared.under_any_build() for declared in project.targets}
    bare = (name for name, target in now.items() if target.is_linked and not _compiled(target))
    left_out = [name for name in bare if _is_for_other_builds(project.root, name, now, ever)]
    for name in left_out:
        if now[name].is_extension:
            del now[name]
        else:  # Its headers and macros still reach the targets that depend on it.
            now[name] = now[name]._replace(shared=False, exports=())
    return list(now.values()), left_out


def _is_for_other_builds(
    root: Path, name: str, now: Mapping[str, Target], ever: Mapping[str, Target]
) -> bool:
    """For a binary with no source of its own in this build. Its libraries may still make it."""
    if ever[name].shared and ever[name].is_vendored:
        return not (now[name].is_vendored or any(_linked_patterns(name, now)))
    if not (from_libraries := list(_linked_patterns(name, now))):
        return any(_linked_patterns(name, ever))
    return (
        now[name].is_extension
        and _define_module(root, _compiled(ever[name]), name)
        and not _define_module(root, from_libraries, name)
    )


def _compiled(target: Target) -> list[str]:
    return [pattern for pattern in texts(target.sources) if not is_header(pattern)]


def _linked_patterns(name: str, targets: Mapping[str, Target]) -> Iterator[str]:
    """Those of the target and its static libraries. Cycles have not been refused yet."""
    queue, seen = [targets[name]], {name}
    for target in queue:
        yield from _compiled(target)
        for dep in texts(target.deps):
            if dep in targets and dep not in seen and not targets[dep].is_linked:
                seen.add(dep)
                queue.append(targets[dep])


def _define_module(root: Path, patterns: list[str], module: str) -> bool:
    files = [file for pattern in patterns for file in expand(root, pattern)]
    name = module.rpartition(".")[2]
    entry = rf"(PyInit_|PyModExport_|_MODULE\s*\(\s*)({name}|TORCH_EXTENSION_NAME)\b"
    return any(file.endswith(f"{name}.pyx") for file in files) or any_holds(root, files, entry)


def _from_settings(resolved: Settings) -> set[str]:
    # A config that has the name of such a condition does not make it true: its settings do.
    configs = set(resolved.configs).difference(BUILT_IN_CONDITIONS)
    if "rocm" in resolved.configs and not resolved.location(settings.ROCM_ENABLE):
        configs.add("rocm")  # the project's own, which stands alone
    return {resolved[settings.MODE], resolved.platform.cpu, *configs}


def _would_use_tensorrt(project: Project, true: set[str]) -> bool:
    deps = (dep for target in project.targets for dep in target.under({*true, "tensorrt"}).deps)
    return any(condition_of(dep.text) == "tensorrt" for dep in deps)


def _decision(group: str, outcome: str, sought: str) -> str:
    article = "a" if outcome == "on" else "no"
    return f"{group}.enable is auto, so {outcome}: {article} {sought} was found."
