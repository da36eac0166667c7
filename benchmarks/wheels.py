"""The parts that pack, shrink, split and inspect published wheels."""

import shutil
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import workloads
from measure import BIN, EDITS, WHEELKILN, Cost, compare, timed


def download(work: Path, name: str, version: str) -> Path:
    timed([sys.executable, "-m", "pip", "download", "--no-deps", f"{name}=={version}"], work)
    return next(work.glob(f"{name}-*.whl"))


def xgboost(work: Path) -> Path:
    return download(work, "xgboost", "3.2.0")


def packing(work: Path) -> None:
    for name, version in (("xgboost", "3.2.0"), ("scipy", "1.17.1")):
        (work / name).mkdir()
        repack(work / name, name, version)


def repack(work: Path, package: str, version: str) -> None:
    timed([sys.executable, "-m", "wheel", "unpack", download(work, package, version)], work)
    unpacked = work / f"{package}-{version}"
    project = workloads.packed_files(work / "project", unpacked)
    (work / "theirs").mkdir()

    def ours(compression: str, *, is_cold: bool = True) -> Cost:
        if is_cold:
            shutil.rmtree(project / "build", ignore_errors=True)
        with (project / package / "__init__.py").open("a") as module:
            module.write(f"# {next(EDITS)}\n")
        options = (
            f"--set=compression={compression}",
            "--set=size_limit=1G",
            "-o",
            work / compression,
        )
        return timed([WHEELKILN, "wheel", *options], project)

    runners = {
        "wheel pack": partial(
            timed, [sys.executable, "-m", "wheel", "pack", unpacked, "-d", "theirs"], work
        ),
        "fast": partial(ours, "fast"),
        "best": partial(ours, "best"),
        "default": partial(ours, "default"),
        "default, one file changed": partial(ours, "default", is_cold=False),
    }
    compare(f"Packing {package} {version}", runners, 3, "wheel pack")
    sizes = {
        name: next((work / name).glob("*.whl")).stat().st_size
        for name in ("theirs", "fast", "default", "best")
    }
    print(
        "  size:",
        ", ".join(f"{name} {size / sizes['theirs'] - 1:+.2%}" for name, size in sizes.items()),
    )


def ten_libraries(work: Path, wheel: Path) -> Path:
    """In a process of its own, since each later child's peak would start at this one's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_pack_ten_libraries, work, wheel).result()


def _pack_ten_libraries(work: Path, wheel: Path) -> Path:
    from wheelkiln.wheel.model import Wheel
    from wheelkiln.wheel.names import WheelName
    from wheelkiln.wheel.writer import write_wheel

    large, info = work / "large-1-py3-none-any.whl", "large-1.dist-info"
    with zipfile.ZipFile(wheel) as source:
        library = Path(source.extract("xgboost/lib/libxgboost.so", work / "one"))
    members = {f"{info}/METADATA": b"Metadata-Version: 2.4\nName: large\nVersion: 1\n"}
    for number in range(10):
        members[f"lib{number}.so"] = copy = Path(shutil.copy(library, work / f"one/{number}"))
        with copy.open("ab") as file:
            file.write(bytes([number]))  # Equal members would be read once more, as duplicates.
    return write_wheel(Wheel(WheelName.parse(large.name), info, members), work, epoch=0)


def unpack_and_pack(wheel: Path, work: Path) -> Cost:
    by_hand = '"$0" -m wheel unpack "$1" && "$0" -m wheel pack xgboost-3.2.0'
    (work / "repacked").mkdir(exist_ok=True)
    return timed(["sh", "-c", by_hand, sys.executable, wheel], work / "repacked")


def splitting(work: Path) -> None:
    wheel = xgboost(work)
    runners = {
        "split": partial(timed, [WHEELKILN, "split", wheel, "-o", "split", "--limit=60M"], work),
        "wheel unpack and pack": partial(unpack_and_pack, wheel, work),
    }
    compare("Splitting xgboost 3.2.0", runners, 3, "wheel unpack and pack")

    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target"]
    timed([*install, "shared", "numpy", "scipy"], work)
    timed([*install, "whole", wheel], work)
    timed([*install, "parts", *work.glob("split/*.whl")], work)
    importing = [sys.executable, "-c", "import xgboost"]
    runners = {
        site: partial(timed, importing, work / site, {"PYTHONPATH": str(work / "shared")})
        for site in ("whole", "parts")
    }
    compare("Importing xgboost", runners, 41, "whole")


def shrinking(work: Path) -> None:
    wheel, shrink = xgboost(work), [WHEELKILN, "shrink", "-o", "shrunk"]
    runners = {
        "shrink --drop": partial(timed, [*shrink, wheel, "--drop=sm_50,sm_60"], work),
        "wheel unpack and pack": partial(unpack_and_pack, wheel, work),
    }
    compare("Shrinking xgboost 3.2.0", runners, 3, "wheel unpack and pack")
    large = ten_libraries(work, wheel)
    runners = {
        "shrink --recompress": partial(timed, [*shrink, wheel, "--recompress"], work),
        "--drop, ten libraries": partial(timed, [*shrink, large, "--drop=sm_50,sm_60"], work),
    }
    compare("Shrinking more", runners, 1, "shrink --recompress")


def auditing(work: Path) -> None:
    large = ten_libraries(work, wheel := xgboost(work))
    size = [WHEELKILN, "size", "--limit=10G"]
    runners = {
        "wheelkiln size": partial(timed, [*size, wheel], work),
        # It ends with status 1, because it has findings.
        "pydistcheck --inspect": partial(
            timed,
            ["sh", "-c", '"$0" --inspect "$1"; [ $? -le 1 ]', BIN / "pydistcheck", wheel],
            work,
        ),
        f"size, {large.stat().st_size / 1e9:.1f} GB wheel": partial(timed, [*size, large], work),
    }
    compare("Reporting on xgboost 3.2.0", runners, 3, "pydistcheck --inspect")


def checking(work: Path) -> None:
    large = ten_libraries(work, wheel := xgboost(work))
    check = [WHEELKILN, "check", "--private-index", "--limit=10G"]
    # The large wheel is tagged as pure Python, and has no WHEEL file.
    lenient = ["--allow=binary-platform", "--allow=missing-file", "--allow=missing-library"]
    runners = {
        "check": partial(timed, [*check, wheel], work),
        "check, ten libraries": partial(timed, [*check, *lenient, large], work),
    }
    compare("Checking xgboost 3.2.0", runners, 3, "check")


def loading(work: Path) -> None:
    wheel = xgboost(work)
    runners = {
        "wheelkiln needs": partial(timed, [WHEELKILN, "needs", wheel], work),
        "auditwheel show": partial(timed, [BIN / "auditwheel", "show", wheel], work),
    }
    compare("What xgboost 3.2.0 needs", runners, 5, "auditwheel show")
    torch, vision = download(work, "torch", "2.9.1"), download(work, "torchvision", "0.24.1")
    runners = {
        "torchvision with torch": partial(
            timed, [WHEELKILN, "needs", vision, "--with", torch], work
        ),
        "torch": partial(timed, [WHEELKILN, "needs", torch], work),
    }
    compare("needs, on torch 2.9.1", runners, 1, "torch")
