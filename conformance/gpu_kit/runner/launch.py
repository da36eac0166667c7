"""Imports one unpacked wheel, launches each of its kernels, and writes what happened as JSON.

run.py starts this once or twice for each case, as `launch.py SITE RESULT [TORCH...]`. Each TORCH
is a release that the wheel has a build for, with its CUDA, such as 2.11/13.
"""

import importlib
import json
import sys
from array import array
from pathlib import Path
from typing import Any

from arithmetic import COUNT, INPUTS, UNITS, expected


def launch_all(wanted_torches: list[str]) -> dict[str, Any]:
    """Return the release of torch that is present, if any is needed, and each launch's result."""
    if wanted_torches:
        obstacle = find_obstacle_to_torch(wanted_torches)
        if obstacle:
            return {"skipped": obstacle}
    elif Path(sys.path[0], "torch").is_dir():
        importlib.import_module("torch")  # It is a stand-in.

    core = importlib.import_module("kit._core")
    release = torch_release() if "torch" in sys.modules else ""
    minor = int(release.partition(".")[2] or 0)
    if core.torch_minor() != minor:
        sys.exit(f"Beside torch {release}, the build for minor {core.torch_minor()} was loaded.")

    launches = []
    for unit in range(UNITS):
        error, numbers = run_with_torch(unit) if wanted_torches else run_plainly(core, unit)
        launch = {"error": error, "error_name": core.error_name(error), "wrong": 0, "arch": 0}
        if not error:
            *results, launch["arch"] = numbers
            pairs = zip(results, expected(unit, minor), strict=True)
            launch["wrong"] = sum(result != right for result, right in pairs)
        launches.append(launch)
    return {"torch": release, "launches": launches}


def find_obstacle_to_torch(wanted: list[str]) -> str | None:
    """Import torch. Return why the case must be skipped, if this is none of the wanted ones."""
    needs = "It needs torch " + " or ".join(each.replace("/", " with CUDA ") for each in wanted)
    try:
        torch = importlib.import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        return f"{needs}, and this Python has no torch."
    cuda = (torch.version.cuda or "").partition(".")[0]
    if f"{torch_release()}/{cuda}" not in wanted:
        found = f"CUDA {cuda}" if cuda else "no CUDA"
        return f"{needs}, and this Python has torch {torch.__version__} with {found}."
    return None


def torch_release() -> str:
    """Return the imported torch's release, such as 2.11."""
    return ".".join(str(sys.modules["torch"].__version__).split(".")[:2])


def run_plainly(core: Any, unit: int) -> tuple[int, list[int]]:
    """Launch a kernel through the extension, and return CUDA's error code and the numbers."""
    x, y = array("I", INPUTS), array("I", [0] * (COUNT + 1))
    error = core.run(unit, x.buffer_info()[0], y.buffer_info()[0], COUNT)
    return error, y.tolist()


def run_with_torch(unit: int) -> tuple[int, list[int]]:
    """Do the same through the operator. Tensors are only copied, so no kernel of torch's runs."""
    torch = sys.modules["torch"]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x = torch.frombuffer(array("I", INPUTS), dtype=torch.int32).to(device)
    y = torch.zeros(COUNT + 1, dtype=torch.int32).to(device)
    error = torch.ops.kit.run(unit, x, y)
    if error:
        return error, []
    return 0, [number % 2**32 for number in y.cpu().tolist()]


if __name__ == "__main__":
    site, result, *torches = sys.argv[1:]
    sys.path.insert(0, site)
    Path(result).write_text(json.dumps(launch_all(torches)), encoding="utf-8")
