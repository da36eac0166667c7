"""Has auditwheel certify and repair a wheel's binaries, before the wheel is packed."""

import os
import re
import shutil
import sys
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.config import settings
from wheelkiln.errors import WheelkilnError
from wheelkiln.native.plan import Plan
from wheelkiln.pipeline.cell import Cell
from wheelkiln.source.metadata import Distribution
from wheelkiln.toolchain.interpreter import this_cpu
from wheelkiln.wheel.writer import write_wheel


def repair(
    cell: Cell, plan: Plan, distribution: Distribution, tag: str, members: Mapping[str, Path]
) -> tuple[str, dict[str, Path]]:
    """The certified tag, and the members with repaired and bundled libraries among them."""
    binaries = {name: path for name, path in members.items() if _is_elf(path)}
    work = cell.root / plan.folder / "manylinux"
    recipe = plan.toolchain.host.recipe if plan.toolchain else None
    folders = [path for r in filter(None, [recipe]) for path in r.library_folders(plan.python.cpu)]

    def certify() -> tuple[Any, Files | None]:
        shutil.rmtree(work, ignore_errors=True)
        # Only the binaries, and not deflated: the real wheel is packed once.
        probe = write_wheel(
            work, distribution, cell.root, tag, binaries, epoch=0, compression="none"
        )
        repaired = audit(cell, probe, work, plan.unbundled, folders)
        names = _unpack_binaries(repaired, work / "files")
        probe.unlink()
        repaired.unlink()
        watched = [*binaries.values(), *(work / "files" / name for name in names)]
        bundles = not set(names) <= binaries.keys()  # Such a library can change unseen.
        return [_platform(cell, repaired, plan.python.cpu), names], None if bundles else watched

    key = (
        "manylinux",
        work,
        cell.settings[settings.MANYLINUX],
        tag,
        sorted(binaries),
        plan.unbundled,
    )
    platform, names = cached(key, certify)
    repaired = {name: work / "files" / name for name in names}
    return f"{tag.rpartition('-')[0]}-{platform}", {**members, **repaired}


def audit(
    cell: Cell,
    wheel: Path,
    work: Path,
    unbundled: Iterable[str],
    library_folders: Iterable[Path] = (),
) -> Path:
    """Runs `auditwheel repair` into a new folder, since a failed one can leave a wheel behind."""
    wanted = cell.settings[settings.MANYLINUX].replace(".", "_")
    # auditwheel can be asked for a given tag only on its own processor.
    can_ask = wanted != "auto" and wheel.stem.endswith(this_cpu())
    platform = ("--plat", f"manylinux_{wanted}_{this_cpu()}", "--only-plat") if can_ask else ()
    command: process.Command = (
        *(sys.executable, "-m", "auditwheel", "repair", wheel, "-w", work / "out", "-z", "0"),
        *platform,
        *(f"--exclude={pattern}" for pattern in unbundled),
    )
    searched = (*map(str, library_folders), *filter(None, [os.environ.get("LD_LIBRARY_PATH")]))
    env = {
        "PATH": os.pathsep.join(
            (os.path.dirname(process.program("patchelf")), *os.get_exec_path())
        ),
        "AUDITWHEEL_LD_LIBRARY_PATH": os.pathsep.join(searched),
    }
    answer = process.run(command, env=env)
    if answer.status:
        raise _refusal(cell, answer.output.splitlines()[-1].rpartition(" error: ")[2])
    return next((work / "out").glob("*.whl"))


def _platform(cell: Cell, repaired: Path, cpu: str) -> str:
    certified, wanted = repaired.stem.rpartition("-")[2], cell.settings[settings.MANYLINUX]
    if wanted == "auto":
        return certified
    if min(map(int, re.findall(r"manylinux_2_(\d+)", certified))) > int(wanted[2:]):
        raise _refusal(cell, f"its symbols make it {certified}.")
    return f"manylinux_2_{wanted[2:]}_{cpu}"


def _refusal(cell: Cell, reason: str) -> WheelkilnError:
    recipe = "cuda-12.9" if cell.settings[settings.CUDA_ENABLE] == "on" else "cpu"
    is_cross = cell.settings[settings.CPU] not in ("", this_cpu())
    return WheelkilnError(
        f"auditwheel does not certify the wheel as manylinux {cell.settings[settings.MANYLINUX]}:",
        cell.settings.location(settings.MANYLINUX),
        reason,
        f"To build for an old glibc: wheelkiln toolchain install {'arm' if is_cross else recipe}",
        "or take the tag that it has: --set manylinux=auto",
    )


def _unpack_binaries(wheel: Path, folder: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and ".dist-info/" not in n]
        archive.extractall(folder, names)
    for name in names:
        (folder / name).chmod(0o755)
        drop_absolute_run_paths(folder / name)
    return names


def drop_absolute_run_paths(binary: Path) -> None:
    """auditwheel leaves them, and they name folders of the build machine."""
    if not _is_elf(binary):
        return
    patchelf = process.program("patchelf")
    listed = process.run((patchelf, "--print-rpath", binary)).stdout.strip().split(":")
    if (kept := [path for path in listed if not path.startswith("/")]) != listed:
        process.check((patchelf, "--remove-rpath", binary))
        if kept:
            process.check((patchelf, "--force-rpath", "--set-rpath", ":".join(kept), binary))


def _is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
