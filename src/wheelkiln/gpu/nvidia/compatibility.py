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
        running = [code for code in allowed if code.runs_on(gpu)]
        if running:
            # The newest machine code, or else the newest PTX.
            chosen.add(max(running, key=lambda code: (not code.is_ptx, code)))
    if not chosen:
        return tuple(sorted(allowed))
    allowed_ptx = [code for code in allowed if code.is_ptx]
    if allowed_ptx and any(code.is_ptx for code in build):
        chosen.add(max(allowed_ptx))
    return tuple(sorted(chosen))


def unserved_gpus(build: Sequence[Code], held: Sequence[Code]) -> list[int]:
    """Return the capabilities of the build, such as 86, on which none of the code `held` runs."""
    numbers = []
    for gpu in _gpus_named_by(build):
        if not any(code.runs_on(gpu) for code in held):
            numbers.append(gpu.number)
    return numbers


def _gpus_named_by(codes: Iterable[Code]) -> list[Gpu]:
    """Return the GPUs that some codes are named after, sorted and each once."""
    return sorted({Gpu(code.vendor, code.number) for code in codes})
