"""Tells which compiler or program a step starts, as far as that goes into the step's key.

Even a build with nothing to do needs this, so it asks a compiler only if that is a wrapper.
"""

import os
import shutil
from collections.abc import Sequence

from wheelkiln import process
from wheelkiln.planner.plan import Plan, Step
from wheelkiln.toolchain.hosts.compilers import Compiler


def compiler_for(plan: Plan, kind: str) -> Compiler | None:
    """Return the compiler that runs this kind of step, or None for a kind such as generate."""
    toolchain = plan.toolchain
    if not toolchain:
        return None
    kind = kind.removesuffix("-header")
    if kind == "hip":
        return toolchain.hip.compiler if toolchain.hip else None
    if kind == "cuda":
        return toolchain.cuda.compiler if toolchain.cuda else None
    if kind == "link":
        return toolchain.host.main
    return toolchain.host.compilers.get(kind)


def is_run_by_nvcc(plan: Plan, step: Step) -> bool:
    """Return whether nvcc compiles the step's source. `compiler_for` gives the one under it."""
    cuda = plan.toolchain.cuda if plan.toolchain else None
    return step.kind == "cuda" and cuda is not None and not cuda.by_clang


def resolves_header_paths(plan: Plan, step: Step) -> bool:
    """Return whether a step's compiler is gcc, which by default resolves links to headers."""
    compiler = compiler_for(plan, step.kind)
    return compiler is not None and compiler.family == "gcc"


def with_spelled_header_paths(plan: Plan, step: Step) -> Step:
    """Return a compile step so that it lists each header under the path at which it found it."""
    from wheelkiln.runner.staleness import commandlines

    if not resolves_header_paths(plan, step):
        return step
    return commandlines.with_spelled_header_paths(step, through_nvcc=is_run_by_nvcc(plan, step))


def find_program(plan: Plan, program: str) -> str | None:
    """Return the path at which a step's shell finds a program, or None if it does not."""
    if "/" in program:
        return program
    search_path = plan.env.get("PATH") or os.environ.get("PATH")
    return shutil.which(program, path=search_path)


def declared_variables(env: process.Changes) -> list[tuple[str, str]]:
    """Return the names and values of the variables that `env` sets, sorted for use in a key."""
    return sorted((name, value) for name, value in env.items() if value is not None)


def identify_compiler(plan: Plan, compiler: Compiler) -> list[str | None]:
    """Return a value that changes when the same compiler command would start other programs.

    The contents of those programs are not part of it. They count among what each step read.
    """
    identity = [find_program(plan, "as"), find_program(plan, "ld")]
    if compiler.is_wrapped:
        from wheelkiln.runner.staleness.commandlines import PRINT_COMMANDS

        # A wrapper can choose its compiler and flags by anything, so only asking it will tell.
        identity.append(ask_compiler(plan, compiler.command, PRINT_COMMANDS).stderr)
    return identity


def ask_compiler(plan: Plan, command: Sequence[str], question: Sequence[str]) -> process.Finished:
    """Run a compiler with more arguments, in the build's environment but answering in English."""
    return process.run((*command, *question), cwd=plan.root, env={**plan.env, "LC_ALL": "C"})
