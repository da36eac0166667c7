"""Writes a plan in Ninja's language."""

import shlex
from collections.abc import Iterator
from functools import cache

from wheelkiln.native.plan import LANGUAGES, Plan, Step

_HEAD = """\
# Written by wheelkiln for each build. Run Ninja from the project's folder.
ninja_required_version = 1.10
builddir = {folder}
pipe = |
pool cuda
  depth = {cuda_jobs}
rule run
  command = $words
  description = $title
"""
_VERBS = {"cython": "translate", **dict.fromkeys(LANGUAGES, "compile")}
_quote = cache(shlex.quote)


def render(plan: Plan, cuda_jobs: int) -> str:
    head = _HEAD.format(folder=_value(plan.folder), cuda_jobs=cuda_jobs)
    generated = " ".join(_path(step.output) for step in plan.steps if step.kind == "generate")
    first = f"{plan.folder}/generation"
    # Among equals Ninja goes by this order, and CUDA files take longest.
    steps = sorted(plan.steps, key=lambda step: step.kind != "cuda")
    edges = (line for step in steps for line in _edge(plan, step, first))
    return "\n".join((head, f"build {_path(first)}: phony {generated}", *edges, ""))


def command_line(plan: Plan, step: Step) -> str:
    line = " ".join(map(_quote, (*plan.launchers.get(step.kind, ()), *step.arguments)))
    return f"{line} > {_quote(step.output)}" if step.captures_output else line


def _edge(plan: Plan, step: Step, generation: str) -> Iterator[str]:
    inputs = " ".join(map(_path, step.inputs))
    after = f" || {_path(generation)}" if step.depfile else ""
    yield f"build {_path(step.output)}: run {inputs} | {_path(plan.stamp)}{after}"
    yield f"  words = {_value(command_line(plan, step))}"
    yield f"  title = {_VERBS.get(step.kind, step.kind)} {_value(step.label)}"
    if step.depfile:
        yield f"  depfile = {_value(step.depfile)}\n  deps = gcc"
    if step.kind == "cuda":
        yield "  pool = cuda"


def _value(text: str) -> str:
    return text.replace("$", "$$")


def _path(path: str) -> str:
    # Ninja has no escape for |, but a variable may hold one.
    return _value(path).replace(" ", "$ ").replace(":", "$:").replace("|", "${pipe}")
