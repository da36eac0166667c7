"""Tells which releases of torch and TensorFlow a launcher would find among some packages."""

import re
from collections.abc import Iterable

from wheelkiln.audit.loading.packages import Package
from wheelkiln.binary import stringabi
from wheelkiln.wheel.builds import TENSORFLOW, TORCH, Release

# The normalised names of the distributions that install each framework.
DISTRIBUTIONS = {
    TORCH: re.compile("torch"),
    TENSORFLOW: re.compile("(tensorflow|tf-nightly)(-(cpu|gpu|aarch64|rocm))?"),
}


def find_releases(packages: Iterable[Package]) -> dict[str, Release]:
    """Return the release of each framework that is among the packages, by framework."""
    releases = {}
    for package in packages:
        if DISTRIBUTIONS[TORCH].fullmatch(package.name):
            releases[TORCH] = _read_torch(package)
        elif DISTRIBUTIONS[TENSORFLOW].fullmatch(package.name):
            releases[TENSORFLOW] = Release(TENSORFLOW, package.version)
    return releases


def _read_torch(package: Package) -> Release:
    """Return a torch's release. Only its files tell its CUDA version and its string ABI."""
    variables = package.read_text("torch/version.py")
    cmake_config = package.read_text("torch/share/cmake/Torch/TorchConfig.cmake")
    version = re.search(r"""(?m)^__version__\b[^=\n]*= *['"](\d[^'"]*)""", variables)
    cuda = re.search(r"""(?m)^cuda\b[^=\n]*= *['"](\d+)""", variables)
    string_abi = re.search(rf"{stringabi.MACRO}=([01])", cmake_config)
    return Release(
        TORCH,
        version=version[1] if version else package.version,
        cuda=cuda[1] if cuda else "",
        string_abi=string_abi[1] if string_abi else "",
    )
