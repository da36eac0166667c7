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
from wheelkiln.cache import Files, remembered
from wheelkiln.config import settings
from wheelkiln.dist.metadata import Distribution
from wheelkiln.dist.wheel import write_wheel
from wheelkiln.errors import WheelkilnError
from wheelkiln.native.model import Plan
from wheelkiln.workflows.job import Job


def repair(
    job: Job, plan: Plan, distribution: Distribution, tag: str, members: Mapping[str, Path]
) -> tuple[str, dict[str, Path]]:
    """The certified tag, and the members with repaired and bundled libraries among them."""
    binaries = {name: path for name, path in members.items() if _is_elf(path)}
    work = job.root / plan.folder / "manylinux"
    recipe = plan.toolchain.host.recipe if plan.toolchain else None
    folders = [path for r in filter(None, [recipe]) for path in r.library_folders(plan.python.cpu)]

    def certify() -> tuple[Any, Files | None]:
        shutil.rmtree(work, ignore_errors=True)
        # Only the binaries, and not deflated: the real wheel is packed once.
        probe = write_wheel(
            work, distribution, job.root, tag, binaries, epoch=0, compression="none"
        )
        repaired = audit(job, probe, work, plan.unbundled, folders)
        names = _unpack_binaries(repaired, work / "files")
        probe.unlink()
        repaired.unlink()
        watched = [*binaries.values(), *(work / "files" / name for name in names)]
        bundles = not set(names) <= binaries.keys()  # Such a library can change unseen.
        return [repaired.stem.rpartition("-")[2], names], None if bundles else watched

    key = (
        "manylinux",
        work,
        job.settings[settings.MANYLINUX],
        tag,
        sorted(binaries),
        plan.unbundled,
    )
    platform, names = remembered(key, certify)
    repaired = {name: work / "files" / name for name in names}
    return f"{tag.rpartition('-')[0]}-{platform}", {**members, **repaired}


def audit(
    job: Job,
    wheel: Path,
    work: Path,
    unbundled: Iterable[str],
    library_folders: Iterable[Path] = (),
) -> Path:
    """Runs `auditwheel repair` into a new folder, since a failed one can leave a wheel behind."""
    wanted = job.settings[settings.MANYLINUX].replace(".", "_")
    cpu = "aarch64" if wheel.stem.endswith("aarch64") else wheel.stem.rpartition("linux_")[2]
    platform = () if wanted == "auto" else ("--plat", f"manylinux_{wanted}_{cpu}", "--only-plat")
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
        recipe = "cuda-12.9" if job.settings[settings.CUDA_ENABLE] == "on" else "cpu"
        raise WheelkilnError(
            f"auditwheel does not certify the wheel as manylinux {wanted}:",
            job.settings.place(settings.MANYLINUX),
            re.sub(r"^auditwheel\S*( repair)?: error: ", "", answer.output.splitlines()[-1]),
            f"To build for an old glibc: wheelkiln toolchain install {recipe}",
            "or take the tag that it has: --set manylinux=auto",
        )
    return next((work / "out").glob("*.whl"))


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
