"""Whether a library runs on a GPU, judged for each of its translation units."""

from collections.abc import Iterable, Set
from typing import NamedTuple, Self

from wheelkiln.gpu.nvidia import models
from wheelkiln.gpu.nvidia.capabilities import Code, dotted
from wheelkiln.gpu.nvidia.compatibility import runs_on

NATIVE, JIT, PARTIAL, NONE = VERDICTS = ("native", "jit", "partial", "none")
MEANINGS = {
    NATIVE: "all of it has machine code",
    JIT: "all of it runs, some only after the driver has compiled its PTX",
    PARTIAL: "some kernels fail at launch",
    NONE: "no kernel runs",
}

Unit = frozenset[Code]


class Library(NamedTuple):
    """The distinct sets of code among its translation units."""

    loaded: frozenset[Unit]
    relocatable: frozenset[Unit] = frozenset()

    @property
    def codes(self) -> set[Code]:
        return {code for unit in self.loaded | self.relocatable for code in unit}

    def keeping(self, kept: Set[Code]) -> Self:
        return type(self)(*(frozenset(unit & kept for unit in units) for units in self))

    def verdict(self, gpu: int) -> str:
        found = {self._unit_verdict(unit, gpu) for unit in self.loaded or self.relocatable}
        if NONE in found:
            return NONE if found == {NONE} else PARTIAL
        return JIT if JIT in found else NATIVE

    def _unit_verdict(self, unit: Unit, gpu: int) -> str:
        if running := [code for code in unit if runs_on(code, gpu)]:
            return JIT if all(code.is_ptx for code in running) else NATIVE
        # Device-linked code has no PTX of its own. The driver links it again from its parts.
        can_relink = self.relocatable and all(
            any(runs_on(code, gpu) for code in part) for part in self.relocatable
        )
        return JIT if can_relink and not any(code.is_ptx for code in unit) else NONE


def gpus_to_judge(libraries: Iterable[Library]) -> list[int]:
    """The known GPUs, and any other that the code names."""
    return sorted(
        {*models.NAMES, *(code.number for library in libraries for code in library.codes)}
    )


def table(libraries: dict[str, Library], also: Iterable[int] = ()) -> dict[str, dict[str, str]]:
    gpus = sorted({*gpus_to_judge(libraries.values()), *also})
    return {name: {dotted(g): lib.verdict(g) for g in gpus} for name, lib in libraries.items()}


def shortfalls(
    libraries: dict[str, Library], wanted: Iterable[tuple[int, bool]]
) -> list[tuple[str, int, str]]:
    """`wanted` has each GPU with whether it must be native. Gives library, GPU and verdict."""
    return [
        (name, gpu, verdict)
        for gpu, must_be_native in sorted(set(wanted))
        for name, library in libraries.items()
        if (verdict := library.verdict(gpu)) != NATIVE and (must_be_native or verdict != JIT)
    ]


def named(gpus: Iterable[int]) -> str:
    names = {gpu: f"{dotted(gpu)} ({name})" for gpu, name in models.NAMES.items()}
    names[models.FUTURE] = "GPUs still to come"
    return ", ".join(names.get(gpu, dotted(gpu)) for gpu in gpus)
