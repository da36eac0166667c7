"""Operations on float32 vectors, on an NVIDIA GPU when one is usable and otherwise on the CPU."""

from array import array
from collections.abc import Iterable
from functools import cache

from fastops import _core

__all__ = ["compiled_devices", "dot", "saxpy", "softmax", "tensorrt_version", "usable_devices"]

_cuda_problem = cache(_core.cuda_problem)


def compiled_devices() -> tuple[str, ...]:
    """The devices that this build holds code for."""
    return ("cpu", "cuda") if _core.WITH_CUDA else ("cpu",)


def usable_devices() -> tuple[str, ...]:
    """The devices that work on this machine."""
    return ("cpu",) if _cuda_problem() else ("cpu", "cuda")


def tensorrt_version() -> tuple[int, int, int] | None:
    """The version of the TensorRT that is loaded, in a build that links it."""
    number = _core.tensorrt_version()
    return (number // 10000, number // 100 % 100, number % 100) if number else None


def saxpy(a: float, x: Iterable[float], y: Iterable[float], *, device: str = "auto") -> array:
    """`a * x + y`, as a new array."""
    x, y = _vector(x), _vector(y)
    result = array("f", [0]) * len(x)
    _core.saxpy(_on_gpu(device), a, x, y, result)
    return result


def dot(x: Iterable[float], y: Iterable[float], *, device: str = "auto") -> float:
    """The inner product, added up in double precision."""
    return _core.dot(_on_gpu(device), _vector(x), _vector(y))


def softmax(x: Iterable[float], *, device: str = "auto") -> array:
    """`exp(x) / sum(exp(x))`, as a new array. Large values do not overflow."""
    x = _vector(x)
    result = array("f", [0]) * len(x)
    _core.softmax(_on_gpu(device), x, result)
    return result


def _on_gpu(device: str) -> bool:
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', not {device!r}")
    if device == "cuda" and _cuda_problem():
        raise RuntimeError(f"CUDA is not usable: {_cuda_problem()}")
    return device != "cpu" and not _cuda_problem()


def _vector(values: Iterable[float]) -> array | memoryview:
    """The values themselves when C++ can read them in place, and otherwise a copy."""
    try:
        view = memoryview(values)
    except TypeError:
        return array("f", values)
    if view.ndim != 1:
        raise ValueError(f"expected a vector, not {view.ndim} dimensions")
    return view if view.format == "f" and view.contiguous else array("f", iter(values))
