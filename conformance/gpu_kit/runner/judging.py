"""Compares what a case's launches did with what `wheelkiln gpus` said of its wheel."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

AGREES = "agrees"
DIFFERS = "DIFFERS"  # The launches contradict the verdict.
WRONG = "WRONG NUMBERS"
FAILED = "FAILED"  # It crashed, hung, or met an error that says nothing about the verdict.
SKIPPED = "SKIPPED"
NO_VERDICT = "NO VERDICT"  # `gpus` has none for this GPU, so only the numbers were checked.
REACHED_LAUNCH = "reached the launch"  # There is no GPU.
FAULTS = (DIFFERS, WRONG, FAILED)

# The errors by which CUDA says that it has no code that it can run here. No other error bears out
# a verdict of "none": a GPU that is out of memory and a damaged image make a launch fail too.
_REFUSALS = {
    35,  # cudaErrorInsufficientDriver
    98,  # cudaErrorInvalidDeviceFunction
    209,  # cudaErrorNoKernelImageForDevice
    222,  # cudaErrorUnsupportedPtxVersion
    223,  # cudaErrorJitCompilationDisabled
    500,  # cudaErrorSymbolNotFound, which lazy loading can give in place of 209
}


class Launch(NamedTuple):
    """What became of one kernel."""

    error: int  # CUDA's code, or 0
    error_name: str
    wrong: int  # how many of its numbers are wrong
    arch: int  # the __CUDA_ARCH__ of the code that ran


class Attempt(NamedTuple):
    """What one process did with a wheel."""

    launches: Sequence[Launch] = ()
    torch: str = ""  # the release that it ran beside
    skipped: str = ""  # why nothing was tried
    failure: str = ""  # how the process went wrong

    @property
    def running(self) -> int:
        """How many kernels ran."""
        return sum(not launch.error for launch in self.launches)

    @property
    def is_complete(self) -> bool:
        """Whether every kernel ran."""
        return bool(self.launches) and self.running == len(self.launches)


class Prediction(NamedTuple):
    """What `gpus` says of a wheel on one GPU under one driver."""

    verdict: str
    running: int
    units: int


class Judgement(NamedTuple):
    """The result of a case."""

    result: str
    explanation: str = ""
    observed: str = ""  # the verdict that the launches amount to


def look_up(
    builds: Sequence[Mapping[str, Any]], torch: str, capability: str, driver: int | None
) -> Prediction | None:
    """Return the verdict on the build for that torch. With no driver, it is that for the newest."""
    (verdicts,) = (build["verdicts"] for build in builds if build["torch"] == torch)
    branches = sorted(map(int, verdicts))
    not_newer = [branch for branch in branches if driver is None or branch <= driver]
    branch = max(not_newer, default=branches[0])
    entry = verdicts[str(branch)].get(capability)
    return Prediction(*entry) if entry else None


def judge(prediction: Prediction | None, usual: Attempt, without_jit: Attempt | None) -> Judgement:
    """Judge a case on a GPU.

    If every kernel ran in the `usual` attempt, there is a second one in which the driver may not
    compile PTX. Only that tells "native" from "jit".
    """
    if usual.skipped:
        return Judgement(SKIPPED, usual.skipped)
    fault = _find_fault(usual)
    if fault:
        return fault
    if without_jit is None:
        observed = "partial" if usual.running else "none"
    else:
        fault = _find_fault(without_jit)
        if fault:
            return fault._replace(explanation=f"With the JIT off: {fault.explanation}")
        observed = "native" if without_jit.is_complete else "jit"

    if prediction is None or prediction.verdict not in ("native", "jit", "partial", "none"):
        return Judgement(NO_VERDICT, "gpus does not say whether it runs on this GPU.", observed)
    # A device link makes one unit of several kernels, so only a partial verdict is counted.
    is_miscounted = observed == "partial" and prediction.running != usual.running
    if observed != prediction.verdict or is_miscounted:
        said = f"{prediction.verdict}, with {prediction.running} of {prediction.units} units"
        seen = f"{observed}: {_describe(without_jit if observed == 'jit' else None, usual)}"
        return Judgement(DIFFERS, f"gpus says {said}, but it is {seen}", observed)
    return Judgement(AGREES, observed=observed)


def judge_without_gpu(attempt: Attempt) -> Judgement:
    """Judge a case where there is no GPU. The wheel must load, and every launch must fail."""
    if attempt.skipped:
        return Judgement(SKIPPED, attempt.skipped)
    if attempt.failure:
        return Judgement(FAILED, attempt.failure)
    if attempt.running:
        return Judgement(FAILED, "A launch succeeded, although no GPU was found.")
    return Judgement(REACHED_LAUNCH)


def _find_fault(attempt: Attempt) -> Judgement | None:
    """Return what is wrong with an attempt, whatever the verdict may be."""
    if attempt.failure:
        return Judgement(FAILED, attempt.failure)
    for unit, launch in enumerate(attempt.launches):
        if launch.wrong:
            return Judgement(WRONG, f"Unit {unit} gave {launch.wrong:,} wrong numbers.")
        if launch.error and launch.error not in _REFUSALS:
            return Judgement(FAILED, f"Unit {unit} gave {launch.error_name} ({launch.error}).")
    return None


def _describe(without_jit: Attempt | None, usual: Attempt) -> str:
    """Return what each launch gave, in the attempt that decided the observed verdict."""
    launches = (without_jit or usual).launches
    results = ", ".join(launch.error_name for launch in launches)
    return f"{'with the JIT off, ' if without_jit else ''}its launches gave {results}."
