"""Digests what the preprocessor makes of a source, in every pass that a compiler has for it.

Equal digests prove that a step's #include and __has_include found the same as before.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from wheelkiln import console, process
from wheelkiln.machine import Jobs
from wheelkiln.planner.plan import Plan, Step
from wheelkiln.runner.staleness import commandlines, identity
from wheelkiln.runner.staleness.contents import digest_of_text


def digest_sources(plan: Plan, steps: Sequence[Step], jobs: Jobs) -> dict[str, str]:
    """Preprocess the sources of compile steps, and return the digests by the steps' outputs.

    A step whose source cannot be preprocessed is left out. Compiling it will say why.
    """
    noun = "source" if len(steps) == 1 else "sources"
    console.note(f"preprocess {len(steps)} {noun} with a macro in __has_include")
    pool = ThreadPoolExecutor(jobs.total)
    try:
        digests = list(pool.map(partial(_digest_source, plan), steps))
    finally:
        pool.shutdown(cancel_futures=True)  # After Ctrl-C, no further source is begun.
    return {step.output: text for step, text in zip(steps, digests, strict=True) if text}


def _digest_source(plan: Plan, step: Step) -> str | None:
    """Return a digest of one step's preprocessed source, or None if a pass fails."""
    commands = _commands_of_passes(plan, identity.with_spelled_header_paths(plan, step))
    if not commands:
        return None
    digests = []
    for command in commands:
        finished = process.run(command, cwd=plan.root, env=plan.env)
        if finished.status:
            return None
        # The line markers name the build directory, which differs between cells.
        text = finished.stdout.replace(plan.directory, commandlines.BUILD_DIRECTORY)
        digests.append(digest_of_text(text))
    return digest_of_text(" ".join(digests))


def _commands_of_passes(plan: Plan, step: Step) -> list[tuple[str, ...]]:
    """Return commands that print the source as the host's compiler and each GPU's would see it."""
    if identity.is_run_by_nvcc(plan, step):
        dry_run = process.run(commandlines.nvcc_dry_run(step), cwd=plan.root, env=plan.env)
        return commandlines.preprocessors_in_dry_run(dry_run.stderr)
    command = commandlines.as_preprocessing(step)
    if step.kind in ("cuda", "hip"):
        return [(*command, side) for side in commandlines.CLANG_SIDES]
    return [command]
