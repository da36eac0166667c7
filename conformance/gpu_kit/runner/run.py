"""Launches the kernels of this kit's wheels, and compares what happens with `wheelkiln gpus`.

It needs Linux on x86_64, Python 3.11 or later and NVIDIA's driver, and installs nothing. It takes
the first GPU of CUDA_VISIBLE_DEVICES.

Exit codes:
  0   No case that ran had a fault.
  1   A verdict differs from the launches, a number is wrong, or a case failed.
  2   The usage is wrong, or no chosen case has a verdict to compare on this machine.
  77  There is no GPU. Each wheel that was tried loaded, and got as far as its launches.
"""

import argparse
import json
import platform
import sys
import tempfile
import textwrap
import time
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import judging
import processes
from judging import Attempt

KIT = Path(__file__).resolve().parent
NO_GPU = 77
_ROW = "{:<20} {:<10} {:<9} {:<9} {:<8} {:>7}  {}"
# The first import of a real torch reads gigabytes from a cold disk.
_PATIENCE_WITH_TORCH = 4


def main() -> int:
    """Run the chosen cases, print the table, write the report, and return the exit code."""
    options, manifest = read_arguments()
    deadline = time.monotonic() + options.time_limit
    report = {"made_by": manifest["made_by"], "python": platform.python_version(), "cases": []}
    write_report(report, options.report)
    try:
        with processes.probed(min(2 * options.timeout, options.time_limit)) as machine:
            report |= machine
            print(describe_machine(machine), end="\n\n")
            print(
                _ROW.format(
                    "Case", "gpus says", "Observed", "Launched", "JIT off", "Time", "Result"
                )
            )
            for case in manifest["cases"]:
                entry = run_case(case, machine["gpu"], options.timeout, deadline)
                print(format_row(entry), flush=True)
                report["cases"].append(entry)
                write_report(report, options.report)  # It is of use even if the kit is cut short.
    except processes.ProbeFailed as error:
        write_report(report | {"failure": str(error), "exit_code": 1}, options.report)
        print(f"{error} Nothing was tried. Check that nvidia-smi works.", file=sys.stderr)
        return 1

    exit_code = conclude(report["cases"], has_gpu=bool(report["gpu"]))
    write_report(report | {"exit_code": exit_code}, options.report)
    print(f"The report is {options.report}.")
    return exit_code


def read_arguments() -> tuple[argparse.Namespace, dict[str, Any]]:
    """Return the options, and the manifest with only the chosen cases."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="run only these")
    parser.add_argument(
        "--report", type=Path, default="gpu-kit-report.json", help="default: %(default)s"
    )
    parser.add_argument(
        "--timeout", type=float, default=30, help="seconds for one process; default: %(default)s"
    )
    parser.add_argument(
        "--time-limit", type=float, default=280, help="seconds for all; default: %(default)s"
    )
    options = parser.parse_args()
    if not (options.timeout > 0 and options.time_limit > 0):
        parser.error("--timeout and --time-limit must be more than 0.")
    try:
        manifest = json.loads((KIT / "kit.json").read_bytes())
    except (OSError, ValueError) as error:
        parser.error(f"kit.json cannot be read: {error}\nMake a kit: ./scripts/nox -s gpu_kit")
    names = [case["name"] for case in manifest["cases"]]
    for name in options.cases:
        if name not in names:
            parser.error(f"There is no case {name}. The cases are {', '.join(names)}.")
    if options.cases:
        manifest["cases"] = [case for case in manifest["cases"] if case["name"] in options.cases]
    return options, manifest


def run_case(
    case: dict[str, Any], gpu: dict[str, str] | None, timeout: float, deadline: float
) -> dict[str, Any]:
    """Unpack a case's wheels, launch their kernels, and return its entry of the report."""
    began = time.monotonic()
    torches = []
    if case["needs_torch"]:
        torches = [f"{build['torch']}/{build['cuda']}" for build in case["builds"]]
        timeout *= _PATIENCE_WITH_TORCH

    with tempfile.TemporaryDirectory(prefix="gpu-kit-") as site:

        def attempt(with_jit: bool) -> Attempt:
            seconds = min(timeout, deadline - time.monotonic())
            return processes.attempt(Path(site), torches, seconds, with_jit=with_jit)

        damage = unpack(case["wheels"], site)
        usual = Attempt(failure=damage) if damage else attempt(with_jit=True)
        without_jit = attempt(with_jit=False) if gpu and usual.is_complete else None

    prediction = None
    if gpu and usual.launches:
        driver = int(gpu["driver"].partition(".")[0]) if gpu["driver"] else None
        prediction = judging.look_up(case["builds"], usual.torch, gpu["capability"], driver)
    if gpu:
        judgement = judging.judge(prediction, usual, without_jit)
    else:
        judgement = judging.judge_without_gpu(usual)
    return {
        "name": case["name"],
        "about": case["about"],
        **judgement._asdict(),
        "gpus": prediction._asdict() if prediction else None,
        "torch": usual.torch,
        "launches": [launch._asdict() for launch in usual.launches],
        "launches_without_jit": [each._asdict() for each in (without_jit or Attempt()).launches],
        "seconds": round(time.monotonic() - began, 1),
    }


def unpack(wheels: list[str], site: str) -> str | None:
    """Install wheels into `site`, which for these is to unzip them. Return what went wrong."""
    for wheel in wheels:
        try:
            with zipfile.ZipFile(KIT / wheel) as archive:
                archive.extractall(site)
        except (OSError, zipfile.BadZipFile, zlib.error) as error:
            return f"{wheel} cannot be unpacked: {error}\nCopy the whole kit again."
    return None


def describe_machine(machine: dict[str, Any]) -> str:
    """Return the line that stands above the table."""
    gpu = machine["gpu"]
    if not gpu:
        return f"There is no GPU: {machine['reason']}"
    driver = f"driver {gpu['driver']}"
    if not gpu["driver"]:
        driver = "a driver of unknown version, which is taken to be the newest"
    return f"{gpu['name']}, of compute capability {gpu['capability']}, with {driver}"


def format_row(entry: dict[str, Any]) -> str:
    """Return a case's row of the table."""

    def share(launches: list[dict[str, Any]]) -> str:
        running = sum(not launch["error"] for launch in launches)
        return f"{running} of {len(launches)}" if launches else "-"

    return _ROW.format(
        entry["name"],
        entry["gpus"]["verdict"] if entry["gpus"] else "-",
        entry["observed"] or "-",
        share(entry["launches"]),
        share(entry["launches_without_jit"]),
        f"{entry['seconds']} s",
        entry["result"],
    )


def conclude(entries: list[dict[str, Any]], *, has_gpu: bool) -> int:
    """Print each explanation and the totals, and return the exit code."""
    for entry in entries:
        if entry["explanation"]:
            print(f"\n{entry['name']} ({entry['about']}): {entry['result']}")
            print(textwrap.indent(entry["explanation"], "  "))
    counts = Counter(entry["result"] for entry in entries)
    print("\n" + "; ".join(f"{result}: {count}" for result, count in counts.items()))
    if any(result in judging.FAULTS for result in counts):
        return 1
    if not has_gpu:
        print("No kernel ran, so no number and no verdict was checked.")
        return NO_GPU
    if judging.AGREES not in counts:
        print("No verdict could be compared, so this run bears none out.")
        return 2
    return 0


def write_report(report: dict[str, Any], path: Path) -> None:
    """Write the report, or end with exit code 2."""
    try:
        path.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        print(f"{path}: {error.strerror}. Name another file with --report.", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    sys.exit(main())
