"""Which CUDA code a target gets if it has a list of capabilities of its own."""

from collections.abc import Iterable, Sequence

from wheelkiln.gpu.model import Gpu
from wheelkiln.gpu.nvidia.capabilities import Code


def narrow(build: Sequence[Code], allowed: Sequence[Code]) -> tuple[Code, ...]:
    """Return the code for a target that is limited to `allowed`, in a build that asks for `build`.

    Each GPU of the build gets the best allowed code that runs on it. If none runs on any, the
    target keeps its whole list, since its dependents must still link.
    """
    chosen: set[Code] = set()
    for gpu in _gpus_named_by(build):
        chosen |= _choose_for(gpu, allowed)
    if not chosen:
        return tuple(sorted(allowed))
    allowed_ptx = [code for code in allowed if code.is_ptx]
    if allowed_ptx and any(code.is_ptx for code in build):
        chosen.add(max(allowed_ptx))
    return tuple(sorted(chosen))


def _choose_for(gpu: Gpu, allowed: Sequence[Code]) -> set[Code]:
    """Return the newest machine code that runs on a GPU, or else the newest PTX, or nothing.

    Code that only new drivers run there is a last resort, and comes with any PTX for older ones.
    """
    running = [code for code in allowed if code.runs_on(gpu)]
    if not running:
        return set()
    best = max(running, key=lambda code: (not code.is_ptx, not code.driver_to_share(gpu), code))
    for_any_driver = [code for code in running if not code.driver_to_share(gpu)]
    if for_any_driver and best not in for_any_driver:
        return {best, max(for_any_driver)}
    return {best}


def unserved_gpus(build: Sequence[Code], held: Sequence[Code]) -> list[int]:
    """Return the capabilities of the build, such as 86, on which none of the code `held` runs."""
    numbers = []
    for gpu in _gpus_named_by(build):
        if not any(code.runs_on(gpu) for code in held):
            numbers.append(gpu.number)
    return numbers


def _gpus_named_by(codes: Iterable[Code]) -> list[Gpu]:
    """Return the GPUs that some codes are named after, sorted and each once."""
    return sorted({gpu for code in codes for gpu in code.gpus})
