"""Compares wheelkiln with its peers. `nox -s benchmark -- PART...` runs it."""

import itertools
import os
import shutil
import sys
import time
import zipfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import workloads
from measure import Cost, compare, serving, timed

BIN = Path(sys.executable).parent
BUILD = [sys.executable, "-m", "build", "-wnx"]
WHEELKILN = BIN / "wheelkiln"
SKBUILD = "scikit-build-core"
COMMANDS = {
    "wheelkiln": ("wheelkiln", BUILD),
    "wheelkiln wheel": ("wheelkiln", [WHEELKILN, "wheel"]),
    SKBUILD: (SKBUILD, BUILD),
    "meson-python": ("meson-python", [*BUILD, "-Cbuild-dir=build"]),
    "ninja": ("ninja", [BIN / "ninja"]),
}
EDITS = itertools.count()


def nvcc_on_path() -> Path:
    from wheelkiln.toolchain import toolkits
    from wheelkiln.toolchain.buildenv import BuildEnv

    nvcc = Path(toolkits.probe(next(toolkits.candidates(BuildEnv.current(Path())))).nvcc)
    os.environ["PATH"] = f"{nvcc.parent}{os.pathsep}{os.environ['PATH']}"
    return nvcc


def building(work: Path) -> None:
    nvcc = nvcc_on_path()
    folders = {
        name: workloads.extension(work / name.replace(" ", "-"), tool, nvcc)
        for name, (tool, _) in COMMANDS.items()
    }

    def clean(folder: Path) -> None:
        shutil.rmtree(folder / "build", ignore_errors=True)

    def edit(folder: Path) -> None:
        with (folder / "part7.cpp").open("a") as source:
            source.write(f"int edit{next(EDITS)};\n")

    def run(name: str, prepare) -> Cost:
        prepare(folders[name])
        # Unless compilers are named, Meson runs them through any cache that it finds.
        named = {"CXX": "c++", "CUDACXX": str(nvcc)} if name == "meson-python" else {}
        return timed(COMMANDS[name][1], folders[name], named)

    for title, prepare, rounds in (
        ("Cold build", clean, 5),
        ("Nothing changed", Path.exists, 15),
        ("One .cpp edited", edit, 9),
    ):
        compare(title, {name: partial(run, name, prepare) for name in COMMANDS}, rounds, SKBUILD)


def matrix(work: Path) -> None:
    from wheelkiln.toolchain import pythons
    from wheelkiln.toolchain.buildenv import BuildEnv

    nvcc, env = nvcc_on_path(), BuildEnv.current(work)
    versions = [env.python, *(v for v in ("3.12", "3.13", "3.14t", "3.11") if v != env.python)][:4]
    ours, theirs = (workloads.extension(work / t, t, nvcc) for t in ("wheelkiln", SKBUILD))
    with (ours / "wheelkiln.yaml").open("a") as config:
        config.write(f"pythons: {versions}\n")
    timed([WHEELKILN, "toolchain", "install", "--needed"], ours)
    for version in versions:
        timed([pythons.require(env, version, None).executable, "-m", "venv", version], work)
        timed([work / version / "bin/pip", "install", "build", SKBUILD], work)

    def run_ours(python: str, is_cold: bool) -> Cost:
        if is_cold:
            shutil.rmtree(ours / "build", ignore_errors=True)
        return timed([WHEELKILN, "wheel", "--python", python], ours)

    def run_theirs(is_cold: bool) -> Cost:
        if is_cold:
            shutil.rmtree(theirs / "build", ignore_errors=True)
        walls, cpus, megabytes = zip(
            *(
                timed([work / v / "bin/python", *BUILD[1:], f"-Cbuild-dir=build/{v}"], theirs)
                for v in versions
            ),
            strict=True,
        )
        return Cost(sum(walls), sum(cpus), max(megabytes))

    for title, is_cold, rounds in (("cold", True, 3), ("nothing changed", False, 9)):
        runners = {
            "one Python": partial(run_ours, env.python, is_cold),
            "four Pythons": partial(run_ours, "all", is_cold),
            f"four, {SKBUILD}": partial(run_theirs, is_cold),
        }
        compare(f"Several Pythons, {title}", runners, rounds, "one Python")


def caching(work: Path) -> None:
    nvcc = nvcc_on_path()

    def run(tool: str, before: list[str], added: str) -> Cost:
        folder = work / tool
        shutil.rmtree(folder, ignore_errors=True)
        workloads.extension(folder, tool, nvcc)
        env = {"SCCACHE_DIR": str(folder / "cache"), "SCCACHE_SERVER_UDS": str(folder / "socket")}
        foreground = {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
        with serving([BIN / "sccache"], env | foreground) as servers_cpu:
            time.sleep(1)
            timed([*BUILD, *before], folder, env)
            earlier, cost = servers_cpu(), timed([*BUILD, *before, added], folder, env)
            # The server does the compiling, so its time counts too.
            return cost._replace(cpu=cost.cpu + servers_cpu() - earlier)

    cmake_added = "-Ccmake.define.CMAKE_CUDA_ARCHITECTURES=80-real;86-real;89-real;90"
    cmake_cached = [
        f"-Ccmake.define.CMAKE_{language}_COMPILER_LAUNCHER=sccache" for language in ("CXX", "CUDA")
    ]
    runners = {
        "wheelkiln, sccache": partial(
            run, "wheelkiln", ["-Cset=launcher=sccache"], "-Cset=cuda.capabilities+=sm_86"
        ),
        SKBUILD: partial(run, SKBUILD, [], cmake_added),
        f"{SKBUILD}, sccache": partial(run, SKBUILD, cmake_cached, cmake_added),
    }
    compare("One capability added", runners, 5, SKBUILD)


def frameworks(work: Path) -> None:
    timed([sys.executable, "-m", "pip", "install", "torch==2.13.0", "setuptools", "numpy"], work)
    tools = ("wheelkiln", "BuildExtension")
    folders = {tool: workloads.torch_extension(work / tool, tool) for tool in tools}

    def run(tool: str) -> Cost:
        with (folders[tool] / "op3.cpp").open("a") as source:
            source.write(f"int edit{next(EDITS)};\n")
        return timed(BUILD, folders[tool], {"MAX_JOBS": str(len(os.sched_getaffinity(0)))})

    for title, rounds in (("A torch extension, cold", 1), ("One of its files edited", 3)):
        compare(title, {tool: partial(run, tool) for tool in tools}, rounds, tools[1])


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


def scaling(work: Path) -> None:
    projects = {
        f"{count:,} sources": workloads.many_sources(work / str(count), count)
        for count in (2_000, 20_000)
    }
    for project in projects.values():
        timed([WHEELKILN, "wheel"], project)
    for title, command in (("Planning", "plan"), ("An unchanged build", "wheel")):
        runners = {
            name: partial(timed, [WHEELKILN, command], project)
            for name, project in projects.items()
        }
        compare(title, runners, 5, "2,000 sources")


def auditing(work: Path) -> None:
    wheel, large = xgboost(work), work / "large-1-py3-none-any.whl"
    with (
        zipfile.ZipFile(wheel) as source,
        zipfile.ZipFile(large, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copies,
    ):
        for number in range(10):
            with (
                source.open("xgboost/lib/libxgboost.so") as library,
                copies.open(f"lib{number}.so", "w") as copy,
            ):
                shutil.copyfileobj(library, copy)
                copy.write(bytes([number]))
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


def indexing(work: Path) -> None:
    for number in range(5000):
        workloads.small_wheel(work / "earlier", f"1.{number // 20}+cu{120 + number % 20}")
    timed([WHEELKILN, "index", "earlier", "-o", "full"], work)

    def add(folder: str) -> Cost:
        shutil.rmtree(work / "empty", ignore_errors=True)
        wheel = workloads.small_wheel(work / "later", f"2.{next(EDITS)}+cu130")
        return timed([WHEELKILN, "index", wheel, "-o", folder], work)

    runners = {"to an empty index": partial(add, "empty"), "to 5,000 wheels": partial(add, "full")}
    compare("Adding one wheel", runners, 7, "to an empty index")


_ALL = (building, matrix, caching, frameworks, packing, scaling, auditing, loading, indexing)
PARTS = {part.__name__: part for part in _ALL}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}.")
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    for name in sys.argv[1:] or PARTS:
        with TemporaryDirectory() as folder:
            PARTS[name](Path(folder))
