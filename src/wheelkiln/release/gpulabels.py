"""Checks that a wheel which is named or configured for a GPU vendor has something of its own."""

import re
from collections.abc import Iterator

from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.config import settings
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.check import ArchiveContents
from wheelkiln.pipeline.labels import ANY_VENDOR, find_word_in_names
from wheelkiln.planner.configuration import configure
from wheelkiln.planner.stacks import STACKS
from wheelkiln.planner.stacks.model import GpuStack
from wheelkiln.toolchain import libraries

GPU_LABEL = Rule("gpu-label")


def check_gpu_label(cell: Cell, contents: ArchiveContents) -> Iterator[Finding]:
    """Report a wheel that promises a GPU stack and does not use it, unless that is turned off."""
    used = [stack for stack in STACKS if _uses(cell, contents, stack)]
    turned_off = [stack for stack in STACKS if _is_turned_off(cell, stack)]
    for stack in STACKS:
        if stack in used or stack in turned_off:
            continue
        promise = _find_promise(cell, stack, has_other_stack=bool(used))
        if promise:
            yield _report(stack.title, promise, stack)
            return

    named = find_word_in_names(cell, ANY_VENDOR)
    if named and not used and not turned_off:
        yield _report("GPU", named, STACKS[0])


def check_tensorrt(cell: Cell, contents: ArchiveContents) -> Iterator[Finding]:
    """Report a wheel that lacks TensorRT only because `auto` found none on the build machine."""
    switch = settings.TENSORRT_ENABLE
    if cell.settings[switch] != "auto":
        return
    available = [stack for stack in STACKS if stack.vendor in contents.gpu_vendors]
    if_found = configure(cell.project, cell.settings, available, has_tensorrt=True)
    is_linked = any(needed.startswith("libnvinfer") for needed in contents.needed_libraries)
    if "tensorrt" in if_found.conditions and not is_linked:
        message = (
            f"It does not link TensorRT, although {cell.settings.location(switch)} sets"
            f" {switch.key} to auto. Build it where TensorRT is found,"
            f" or write {switch.key}: off if that is meant."
        )
        yield Finding(GPU_LABEL, message)


def _report(title: str, promise: str, stack: GpuStack) -> Finding:
    """Return the error for a wheel without the code that `promise` gives reason to expect."""
    message = (
        f"It has no {title} code, although {promise}."
        f" Build it with uses: [{stack.name}], or write {stack.switch.key}: off if that is meant."
    )
    return Finding(GPU_LABEL, message)


def _uses(cell: Cell, contents: ArchiveContents, stack: GpuStack) -> bool:
    """Return whether a wheel has code for a stack's GPUs, or calls one of its libraries."""
    if stack.vendor in contents.gpu_vendors:
        return True
    if any(re.match(stack.library_pattern, needed) for needed in contents.needed_libraries):
        return True
    # A library that is linked statically, or opened at run time, leaves no such trace.
    configuration = configure(cell.project, cell.settings, available=())
    if configuration.gpu_stack is not stack:
        return False
    return any(library.condition for library in libraries.used_by(configuration.targets))


def _is_turned_off(cell: Cell, stack: GpuStack) -> bool:
    """Return whether a file or the command line says that the stack is off, in so many words."""
    return cell.settings[stack.switch] == "off" and bool(cell.settings.location(stack.switch))


def _find_promise(cell: Cell, stack: GpuStack, *, has_other_stack: bool) -> str | None:
    """Return the words for what makes users expect a stack in the cell's wheel, or None."""
    named = find_word_in_names(cell, stack.label_pattern)
    if named:
        return named
    switch = cell.settings[stack.switch]
    location = cell.settings.location(stack.switch)
    if not location or switch == "off":
        return None
    if switch == "auto" and has_other_stack:  # Then `auto` has given way to that one.
        return None
    return f"{location} sets {stack.switch.key} to {switch}"
