"""Holds a change of structure to its promise: the same plans, settings and files as before.

`guard.py store DIR` notes them, and `guard.py compare DIR [NAME...]` reports each difference.
"""

import difflib
import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.kernels import KERNEL, cuda_project
from support.project import CONFIG, PYPROJECT, Project, module_source
from support.tools import copy_example

CMAKE = """cmake_minimum_required(VERSION 3.25)
project(demo CXX)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
python_add_library(_core MODULE m.cpp WITH_SOABI)
install(TARGETS _core DESTINATION demo)
"""
MESON = """project('demo', 'cpp')
import('python').find_installation(pure: false).extension_module('_core', 'm.cpp', install: true)
"""
SETUP = """from setuptools import Extension, setup
setup(packages=[], ext_modules=[Extension("_core", ["m.cpp"], libraries=["gomp"])])
"""


def example(project):
    project.root.rmdir()
    copy_example(project.root)


def extension(extra, code="", **files):
    return lambda p: (p.extension("1", code, config=CONFIG + extra), p.write(files))


def cuda(extra="", **files):
    return lambda p: cuda_project(p, extra=extra).write(files)


def other(backend, requirement, code="", **files):
    pyproject = PYPROJECT.replace("wheelkiln.backend", backend).replace("[]", f'["{requirement}"]')
    pyproject += 'license = {text = "a\\n\\nb"}\noptional-dependencies = {a = [], b = ["demo[a]"]}'
    config = "defaults: {name_suffix: -x, local_version: cu1, dependencies: [six], defines: [A]}"
    files |= {"pyproject.toml": pyproject, "wheelkiln.yaml": config}
    return lambda p: p.write({**files, "m.cpp": module_source("1", code)})


OPENMP = "#include <omp.h>\nint n = omp_get_max_threads();"
LAYERS = """    deps: [upper, api]
libraries:
  base: {sources: [a.c], include_dirs: [csrc], defines: {A: 1}, copts: [-Wall], linkopts: [-lrt]}
  upper: {sources: [b.cpp], deps: [base], cxxopts: [-fno-rtti]}
  api: {sources: [c.c], shared: true, exports: [c]}
defaults: {per_file: [{match: b.cpp, copts: -O3}], c_standard: 11}
"""
GENERATED = """generate:
  src/demo/about.py: {template: about.in}
  csrc/n.h: {command: [python, gen.py]}
"""
HOPPER = "    deps: [h]\nlibraries: {h: {sources: [h.cu], capabilities: [ptx_90]}}"
HOPPER_FILE = {"h.cu": KERNEL.replace("launch", "other")}
CASES = {
    "example-cpu": (example, "--variant=cpu"),
    "example-cuda": (example, "--variant=cuda"),
    "example-tensorrt": (example, "--variant=tensorrt"),
    "pure": (lambda p: p.write({"pyproject.toml": PYPROJECT, "wheelkiln.yml": "", "demo.py": ""}),),
    "layers": (extension(LAYERS, **{"a.c": "", "b.cpp": "", "c.c": "int c;"}),),
    "abi3": (extension("defaults: {abi3: 3.10, local_version: a, debug_archive: true}"),),
    "generated": (extension(GENERATED, **{"about.in": "@NAME@", "gen.py": "print()"}),),
    "bundled": (extension("    deps: [openmp]", OPENMP), "--set=manylinux=2_28"),
    "arm": (extension(""), "--config=arm", "--set=manylinux=2_28"),
    "bindings": (extension("    deps: [pybind11, numpy]"), "--config=dbg"),
    "nanobind": (extension("    deps: [nanobind]"), "--set=mode=fastbuild"),
    "nvcc": (cuda(HOPPER, **HOPPER_FILE), "--set=cuda.separable=1", "--set=cuda.compress=size"),
    "clang": (cuda(HOPPER, **HOPPER_FILE), "--set=cuda.compiler=clang", "--set=launcher=env"),
    "curand": (cuda("    deps: [curand, cub]"), "--set=toolchain=cuda-13", "--set=manylinux=auto"),
    "cmake": (
        other("scikit_build_core.build", "scikit-build-core", **{"CMakeLists.txt": CMAKE}),
        "--set=manylinux=2_17",
    ),
    "meson": (other("mesonpy", "meson-python", **{"meson.build": MESON}),),
    "setuptools": (
        other("setuptools.build_meta", "setuptools", OPENMP, **{"setup.py": SETUP}),
        "--set=manylinux=auto",
    ),
}


def observe(folder, name):
    lay_out, *selection = CASES[name]
    shutil.rmtree(folder / name, ignore_errors=True)
    lay_out(Project(folder / name))
    lines = []
    for command in ("explain --json", "wheel", "sdist", "plan --json", "plan", "check --json"):
        provides = [] if "explain" in command or "check" in command else ["--through-build"]
        words = [sys.executable, "-m", "wheelkiln", *command.split(), *provides, *selection]
        done = subprocess.run(words, cwd=folder / name, capture_output=True, text=True)
        lines += [f"$ {command}: {done.returncode}", *done.stdout.splitlines()]
    for path in sorted((folder / name).glob("dist/*/*")):
        lines.append(f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}")
    return lines


if __name__ == "__main__":
    action, folder, names = sys.argv[1], Path(sys.argv[2]).absolute(), sys.argv[3:] or list(CASES)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with ThreadPoolExecutor(2) as pool:
        seen = dict(zip(names, pool.map(lambda name: observe(folder, name), names), strict=True))
    if action == "store":
        (folder / "stored.json").write_text(json.dumps(seen, indent=1))
    stored = json.loads((folder / "stored.json").read_text())
    changes = [x for n in names for x in difflib.unified_diff(stored[n], seen[n], n, n, n=0)]
    print("\n".join(changes) or f"No difference in {len(names)} projects.")
    sys.exit(bool(changes))
