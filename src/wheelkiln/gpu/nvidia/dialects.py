"""Reads lists of capabilities as TensorFlow, PyTorch and CMake read them from the environment."""

import re
from collections.abc import Callable

from wheelkiln.errors import Location
from wheelkiln.gpu.nvidia import capabilities

_TORCH_GENERATIONS = {
    "kepler+tesla": "3.7",
    "kepler": "3.5+PTX",
    "maxwell+tegra": "5.3",
    "maxwell": "5.0 5.2+PTX",
    "pascal": "6.0 6.1+PTX",
    "volta+tegra": "7.2",
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere+tegra": "8.7",
    "ampere": "8.0 8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell+tegra": "11.0",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
    "rubin": "10.7+PTX",
}


def tensorflow(text: str, location: Location) -> tuple[str, ...]:
    """Return the canonical capabilities for a list that is written as TensorFlow takes it.

    In a list of dotted numbers alone, such as 7.5,8.0, the highest also gets PTX.
    """
    words = capabilities.split(text)
    if words and all(re.fullmatch(r"\d+\.\d", word) for word in words):
        highest = max(capabilities.parse(words, location))
        words.append(f"ptx_{highest.number}")
    return capabilities.canonical(words, location)


def torch(text: str, location: Location) -> tuple[str, ...]:
    """Return the canonical capabilities for a list that is written as PyTorch takes it.

    It may name generations, as in Ampere;Hopper.
    """
    words = []
    for word in capabilities.split(text):
        words += _TORCH_GENERATIONS.get(word.lower(), word).split()
    return capabilities.canonical(words, location)


def cmake(text: str, location: Location) -> tuple[str, ...]:
    """Return the canonical capabilities for a list in CMake's form, such as 80-real;90."""
    return capabilities.canonical(capabilities.split(text), location)


# Each environment variable with its reader, in order of precedence.
VARIABLES: dict[str, Callable[[str, Location], tuple[str, ...]]] = {
    "TF_CUDA_COMPUTE_CAPABILITIES": tensorflow,
    "TORCH_CUDA_ARCH_LIST": torch,
    "CUDAARCHS": cmake,
}
