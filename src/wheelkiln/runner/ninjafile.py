"""Writes a plan in Ninja's language."""

import shlex
from collections.abc import Iterator, Sequence
from functools import cache

from wheelkiln.planner.plan import LANGUAGES, Plan, Step

_HEAD = """\
# Written by wheelkiln, with the steps that were out of date. Paths start from the project.
ninja_required_version = 1.10
builddir = {directory}
pipe = |
pool cuda
  depth = {cuda_jobs}
rule run
  command = $words
  description = $title
"""
_VERBS = {"cython": "translate", **dict.fromkeys(LANGUAGES, "compile")}
_VERBS |= dict.fromkeys(("c-header", "c++-header"), "precompile")
_quote = cache(shlex.quote)


def render(shares: Sequence[tuple[str, Plan, Sequence[Step]]], cuda_jobs: int) -> str:
    """Each share has the start of its titles. The file belongs in the first one's directory."""
    head = _HEAD.format(directory=_value(shares[0][1].directory), cuda_jobs=cuda_jobs)
    edges = ((label, plan, step) for label, plan, steps in shares for step in steps)
    # Among equals Ninja goes by this order, and CUDA files take longest.
    ordered = sorted(edges, key=lambda edge: edge[2].kind not in ("cuda", "hip"))
    return "\n".join((head, *(line for edge in ordered for line in _edge(*edge)), ""))


def command_lines(plan: Plan) -> Iterator[str]:
    for subproject in plan.subprojects:
        yield shlex.join(("cmake", *subproject.arguments))
    yield from (command_line(plan, step) for step in plan.steps)


def command_line(plan: Plan, step: Step) -> str:
    line = " ".join(map(_quote, (*plan.launchers.get(step.kind, ()), *step.arguments)))
    return f"{line} > {_quote(step.output)}" if step.captures_output else line


def _edge(label: str, plan: Plan, step: Step) -> Iterator[str]:
    assignments = (variable.partition("=") for variable in step.variables)
    words = [*(f"{name}={_quote(text)}" for name, _, text in assignments), command_line(plan, step)]
    yield f"build {_path(step.output)}: run {' '.join(map(_path, step.inputs))}"
    yield f"  words = {_value(' '.join(words))}"
    yield f"  title = {_value(label)}{_VERBS.get(step.kind, step.kind)} {_value(step.label)}"
    if step.kind in ("cuda", "hip"):
        yield "  pool = cuda"


def _value(text: str) -> str:
    return text.replace("$", "$$")


def _path(path: str) -> str:
    # Ninja has no escape for |, but a variable may hold one.
    return _value(path).replace(" ", "$ ").replace(":", "$:").replace("|", "${pipe}")
