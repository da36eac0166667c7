"""Refuses targets and settings that cannot work, before any compiler is looked for."""

import os
import re
from pathlib import Path

from wheelkiln.config import settings
from wheelkiln.config.resolve import Settings
from wheelkiln.config.shapes import Located
from wheelkiln.config.targets import Target
from wheelkiln.errors import ConfigError, Problems
from wheelkiln.native.build import user_flags
from wheelkiln.native.conditions import Conditions
from wheelkiln.native.generate import Generated
from wheelkiln.native.graph import Graph
from wheelkiln.native.sources import Sources
from wheelkiln.toolchain.interpreter import Interpreter
from wheelkiln.toolchain.libraries import condition_of

_TARGET_FLAG = re.compile(
    r"(-arch|-gencode|-code|--gpu-architecture|--generate-code|--gpu-code"
    r"|--cuda-gpu-arch|--offload-arch)([= ].*)?"
)


def check_target(
    target: Target, graph: Graph, sources: Sources, conditions: Conditions, problems: Problems
) -> None:
    on_gpu = [Located(s.name, s.location) for s in sources[target.name] if s.language == "cuda"]
    for condition, title in (("cuda", "CUDA"), ("tensorrt", "TensorRT")):
        needs = [dep for dep in graph.outside_deps(target) if condition_of(dep.text) == condition]
        needs = (on_gpu or needs)[:1] if condition == "cuda" else needs
        for need in needs if condition not in conditions.true else ():
            problems.add(
                f"{need.text} needs {title}, which is off in this build.",
                need.location,
                f"Turn it on:  --config {condition}",
                f"or move it under `when: {{{condition}: ...}}`, so that only such builds take it.",
            )
    if not target.is_linked:
        return
    if not any(t.sources for t in graph.closure(target, through_shared=False)):
        message = f"{target.name} has no sources in this build."
        problems.add(message, target.location, "Add sources.")
    elif not problems.found and not any(sources[t.name] for t in graph.closure(target)):
        problems.add(f"the sources of {target.name} are all headers.", target.location)


def check_include_dirs(
    target: Target, root: Path, generated: Generated, problems: Problems
) -> None:
    for folder in target.include_dirs:
        prefix = f"{os.path.normpath(folder.text)}/"
        if not (root / folder.text).is_dir() and not any(
            n.startswith(prefix) for n in generated.paths
        ):
            hint = "Paths start from the folder of wheelkiln.yaml, and are written with /."
            problems.add(f"the folder {folder.text} does not exist.", folder.location, hint)


def check_flags(resolved: Settings, graph: Graph, problems: Problems) -> None:
    listed_at = resolved.location(settings.CUDA_CAPABILITIES) or "its default"
    for flag in user_flags(resolved, graph.targets.values()):
        if _TARGET_FLAG.fullmatch(flag.text):
            problems.add(
                f"{flag.text} chooses GPUs, and so does cuda.capabilities ({listed_at}).",
                flag.location,
                "Remove the flag, and list its GPUs in cuda.capabilities.",
            )
    if resolved[settings.BACKEND_ARGS]:
        message = "backend_args is for other backends, and this project has wheelkiln's."
        problems.add(message, resolved.location(settings.BACKEND_ARGS), "Remove it.")
    if resolved[settings.DEBUG_ARCHIVE] and resolved[settings.STRIP] == "off":
        message = (
            f"debug_archive strips the wheel, which {resolved.location(settings.STRIP)} forbids."
        )
        problems.add(message, resolved.location(settings.DEBUG_ARCHIVE), "Remove one of the two.")


def check_abi3(resolved: Settings, python: Interpreter) -> None:
    abi3, location = resolved[settings.ABI3], resolved.location(settings.ABI3)
    if abi3 and python.is_free_threaded:
        raise ConfigError("a free-threaded Python has no abi3.", location, "Add --set abi3=off")
    if abi3 and not 2 <= int(abi3[2:]) <= python.version[1]:
        message = f"abi3 must be from 3.2 to 3.{python.version[1]}, the Python that builds it."
        raise ConfigError(message, location, "Lower it, or build with a later Python.")
