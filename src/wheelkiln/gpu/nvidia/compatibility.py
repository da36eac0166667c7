"""Which code runs on which GPU. A GPU is its capability's number, such as 86."""

from collections.abc import Sequence

from wheelkiln.gpu.nvidia.capabilities import Code

# Jetson Thor is 10.1 before CUDA 13, and 11.0 from then on.
TEGRA = frozenset({32, 53, 62, 72, 87, 101, 110})


def runs_on(code: Code, gpu: int) -> bool:
    if code.number == gpu:
        return True
    if code.suffix == "a" or code.number > gpu:
        return False
    if code.is_ptx and not code.suffix:
        return True
    return code.number // 10 == gpu // 10 and not TEGRA & {code.number, gpu}


def narrow(build: Sequence[Code], allowed: Sequence[Code]) -> tuple[Code, ...]:
    """What a target that is limited to `allowed` should hold in a build for `build`.

    Each GPU of the build gets the best allowed code that runs on it. If none runs on any, the
    target keeps its whole list, since its dependents must still link.
    """
    best: set[Code] = set()
    for gpu in {code.number for code in build}:
        if running := [code for code in allowed if runs_on(code, gpu)]:
            best.add(max(running, key=lambda code: (not code.is_ptx, code)))
    allowed_ptx = [code for code in allowed if code.is_ptx]
    if best and allowed_ptx and any(code.is_ptx for code in build):
        best.add(max(allowed_ptx))
    return tuple(sorted(best or allowed))


def missed(build: Sequence[Code], held: Sequence[Code]) -> list[int]:
    """The build's GPUs on which nothing in `held` runs."""
    gpus = sorted({code.number for code in build})
    return [gpu for gpu in gpus if not any(runs_on(code, gpu) for code in held)]


def popularity(gpu: int) -> int:
    """A guess at how many users it has: twice as many with each generation, few on Jetson."""
    return 1 if gpu in TEGRA else 1 << min(gpu // 10, 9)
