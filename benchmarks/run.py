"""Compares wheelkiln with its peers. `nox -s benchmark -- PART...` runs it."""

import os
import shutil
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import workloads
from measure import BIN, EDITS, WHEELKILN, Cost, compare, serving, timed
from wheels import auditing, checking, loading, packing, shrinking, splitting

BUILD = [sys.executable, "-m", "build", "-wnx"]
SKBUILD = "scikit-build-core"
COMMANDS = {
    "wheelkiln": ("wheelkiln", BUILD),
    "wheelkiln wheel": ("wheelkiln", [WHEELKILN, "wheel"]),
    SKBUILD: (SKBUILD, BUILD),
    "meson-python": ("meson-python", [*BUILD, "-Cbuild-dir=build"]),
    "ninja": ("ninja", [BIN / "ninja"]),
}


def nvcc_on_path() -> Path:
    from wheelkiln.toolchain.buildenv import BuildEnv
    from wheelkiln.toolchain.cuda import toolkits

    nvcc = Path(toolkits.probe(next(toolkits.candidates(BuildEnv.current(Path())))).nvcc)
    os.environ["PATH"] = f"{nvcc.parent}{os.pathsep}{os.environ['PATH']}"
    return nvcc


def building(work: Path) -> None:
    nvcc = nvcc_on_path()
    directories = {
        name: workloads.extension(work / name.replace(" ", "-"), tool, nvcc)
        for name, (tool, _) in COMMANDS.items()
    }

    def clean(directory: Path) -> None:
        shutil.rmtree(directory / "build", ignore_errors=True)

    def edit(directory: Path) -> None:
        with (directory / "part7.cpp").open("a") as source:
            source.write(f"int edit{next(EDITS)};\n")

    def run(name: str, prepare) -> Cost:
        prepare(directories[name])
        # Unless compilers are named, Meson runs them through any cache that it finds.
        named = {"CXX": "c++", "CUDACXX": str(nvcc)} if name == "meson-python" else {}
        return timed(COMMANDS[name][1], directories[name], named)

    for title, prepare, rounds in (
        ("Cold build", clean, 5),
        ("Nothing changed", Path.exists, 15),
        ("One .cpp edited", edit, 9),
    ):
        compare(title, {name: partial(run, name, prepare) for name in COMMANDS}, rounds, SKBUILD)


def matrix(work: Path) -> None:
    from wheelkiln.python import PythonVersion
    from wheelkiln.toolchain.buildenv import BuildEnv
    from wheelkiln.toolchain.python import pythons

    nvcc, env = nvcc_on_path(), BuildEnv.current(work)
    running = str(env.python)
    versions = [running, *(v for v in ("3.12", "3.13", "3.14t", "3.11") if v != running)][:4]
    ours, theirs = (workloads.extension(work / t, t, nvcc) for t in ("wheelkiln", SKBUILD))
    with (ours / "wheelkiln.yaml").open("a") as config:
        config.write(f"pythons: {versions}\n")
    timed([WHEELKILN, "toolchain", "install", "--needed"], ours)
    for version in versions:
        timed(
            [pythons.require(env, PythonVersion.parse(version)).executable, "-m", "venv", version],
            work,
        )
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
            "one Python": partial(run_ours, running, is_cold),
            "four Pythons": partial(run_ours, "all", is_cold),
            f"four, {SKBUILD}": partial(run_theirs, is_cold),
        }
        compare(f"Several Pythons, {title}", runners, rounds, "one Python")


def caching(work: Path) -> None:
    nvcc = nvcc_on_path()

    def run(tool: str, before: list[str], added: str) -> Cost:
        directory = work / tool
        shutil.rmtree(directory, ignore_errors=True)
        workloads.extension(directory, tool, nvcc)
        env = {
            "SCCACHE_DIR": str(directory / "cache"),
            "SCCACHE_SERVER_UDS": str(directory / "socket"),
        }
        foreground = {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
        with serving([BIN / "sccache"], env | foreground) as servers_cpu:
            time.sleep(1)
            timed([*BUILD, *before], directory, env)
            earlier, cost = servers_cpu(), timed([*BUILD, *before, added], directory, env)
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
    directories = {tool: workloads.torch_extension(work / tool, tool) for tool in tools}

    def run(tool: str) -> Cost:
        with (directories[tool] / "op3.cpp").open("a") as source:
            source.write(f"int edit{next(EDITS)};\n")
        return timed(BUILD, directories[tool], {"MAX_JOBS": str(len(os.sched_getaffinity(0)))})

    for title, rounds in (("A torch extension, cold", 1), ("One of its files edited", 3)):
        compare(title, {tool: partial(run, tool) for tool in tools}, rounds, tools[1])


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


def indexing(work: Path) -> None:
    for number in range(5000):
        workloads.small_wheel(work / "earlier", f"1.{number // 20}+cu{120 + number % 20}")
    timed([WHEELKILN, "index", "earlier", "-o", "full"], work)

    def add(directory: str) -> Cost:
        shutil.rmtree(work / "empty", ignore_errors=True)
        wheel = workloads.small_wheel(work / "later", f"2.{next(EDITS)}+cu130")
        return timed([WHEELKILN, "index", wheel, "-o", directory], work)

    runners = {"to an empty index": partial(add, "empty"), "to 5,000 wheels": partial(add, "full")}
    compare("Adding one wheel", runners, 7, "to an empty index")


_ALL = (
    building,
    matrix,
    caching,
    frameworks,
    packing,
    shrinking,
    splitting,
    scaling,
    auditing,
    checking,
    loading,
    indexing,
)
PARTS = {part.__name__: part for part in _ALL}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}.")
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    for name in sys.argv[1:] or PARTS:
        with TemporaryDirectory() as directory:
            PARTS[name](Path(directory))
