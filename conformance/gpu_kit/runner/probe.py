"""Prints one line of JSON about this machine's first GPU and its driver.

It then waits for the end of its input. A driver that has a client keeps the GPU initialised, which
can save each later process several seconds.
"""

import ctypes
import json
import re
import sys
from pathlib import Path
from typing import Any

_COMPUTE_CAPABILITY_MAJOR = 75
_COMPUTE_CAPABILITY_MINOR = 76


class NoGpu(Exception):
    """There is no GPU that CUDA can use."""


def describe_gpu() -> dict[str, Any]:
    """Return the name, the compute capability and the driver of the GPU that CUDA numbers 0."""
    try:
        libcuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise NoGpu(str(error)) from None

    def call(function: str, *arguments: object) -> None:
        error = getattr(libcuda, function)(*arguments)
        if error:
            name = ctypes.c_char_p()
            libcuda.cuGetErrorName(error, ctypes.byref(name))
            raise NoGpu(f"{function} gave error {error} {(name.value or b'').decode()}".strip())

    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceGetAttribute", ctypes.byref(major), _COMPUTE_CAPABILITY_MAJOR, device)
    call("cuDeviceGetAttribute", ctypes.byref(minor), _COMPUTE_CAPABILITY_MINOR, device)
    return {
        "name": name.value.decode(errors="replace"),
        "capability": f"{major.value}.{minor.value}",
        "driver": version_of_libcuda() or version_from_nvml(),
    }


def version_of_libcuda() -> str:
    """Return the version in the loaded libcuda's file name, or "" if that has none.

    A forward compatibility package brings a newer libcuda than nvidia-smi reports.
    """
    maps = Path("/proc/self/maps").read_text(errors="replace")
    match = re.search(r"/libcuda\.so\.(\d{3,}(\.\d+)*)$", maps, re.MULTILINE)
    return match[1] if match else ""


def version_from_nvml() -> str:
    """Return the version that nvidia-smi would print, or "" if it cannot be had."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return ""
    version = ctypes.create_string_buffer(80)
    if nvml.nvmlInit_v2() or nvml.nvmlSystemGetDriverVersion(version, len(version)):
        return ""
    return version.value.decode()


if __name__ == "__main__":
    try:
        print(json.dumps({"gpu": describe_gpu()}), flush=True)
    except NoGpu as reason:
        print(json.dumps({"gpu": None, "reason": str(reason)}), flush=True)
    sys.stdin.read()
