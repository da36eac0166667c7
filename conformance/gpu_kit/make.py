"""Builds the kit for a machine with a GPU. `./scripts/nox -s gpu_kit` runs this."""

import fnmatch
import json
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cases import RECIPES, STANDIN_RELEASES, STANDINS, TORCH, Build, Recipe, Shrink, Split
from pypi_simple import PYPI_SIMPLE_ENDPOINT
from runner.arithmetic import TABLE
from support.standins import torch_wheel

from wheelkiln.cache import cache_directory

HERE = Path(__file__).parent
KIT = HERE.parents[1] / "dist/gpu-kit"
WORK = HERE.parents[1] / "build/gpu-kit"  # It is kept, so a second run compiles only what changed.
SIZE_LIMIT = 50_000_000
# The first is too old for all of the kit's code. NVIDIA numbers its branches in steps of five.
DRIVERS = range(520, 1000, 5)
_TORCH_LABEL = re.compile(r"torch(?P<release>\d+\.\d+)(-cu(?P<cuda>\d+))?")


def main() -> None:
    """Write the kit. It gets its name only once it is complete."""
    shutil.rmtree(KIT, ignore_errors=True)
    draft = WORK / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(HERE / "runner", draft, ignore=shutil.ignore_patterns("__pycache__"))
    standins = make_standins(draft / "standins")
    built: dict[Build, Path] = {}
    wheels = {}
    for recipe in RECIPES:
        print(f"{recipe.name}: {recipe.about}", flush=True)
        if recipe.build not in built:
            built[recipe.build] = build(recipe.build, draft / "standins")
        wheels[recipe.name] = derive(recipe, built[recipe.build], draft / "wheels" / recipe.name)

    verdicts = ask_for_verdicts([files[0] for files in wheels.values()])
    cases = []
    for recipe, builds in zip(RECIPES, verdicts, strict=True):
        files = wheels[recipe.name] + ([standins[recipe.standin]] if recipe.standin else [])
        paths = [file.relative_to(draft).as_posix() for file in files]
        case = {"name": recipe.name, "about": recipe.about, "wheels": paths, "builds": builds}
        cases.append(case | {"needs_torch": recipe.build == TORCH})
    manifest = {"made_by": wheelkiln("--version").strip(), "cases": cases}
    (draft / "kit.json").write_text(json.dumps(manifest), encoding="utf-8")

    size = sum(path.stat().st_size for path in draft.rglob("*") if path.is_file())
    if size >= SIZE_LIMIT:
        sys.exit(f"{draft} has {size:,} bytes, and the kit must stay under {SIZE_LIMIT:,}.")
    KIT.parent.mkdir(exist_ok=True)
    shutil.move(draft, KIT)
    print(f"\n{KIT} has {len(cases)} cases in {size:,} bytes.")
    print(f"Copy it to a machine with a GPU, and run: python3 {KIT.name}/run.py")


def wheelkiln(*arguments: object, env: Mapping[str, str] | None = None) -> str:
    """Run a command and return its output. Its messages are shown only if it fails."""
    words = [str(argument) for argument in arguments]
    command = [sys.executable, "-m", "wheelkiln", *words]
    done = subprocess.run(
        command, env={**os.environ, **(env or {})}, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"wheelkiln {' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def make_standins(directory: Path) -> dict[str, Path]:
    """Write a stand-in for each release of torch into `directory`, and return them by release."""
    scratch = WORK / "standin-sources"
    scratch.mkdir(exist_ok=True)
    directory.mkdir()
    return {
        release: Path(shutil.copy(torch_wheel(scratch, f"{release}.0"), directory))
        for release in STANDIN_RELEASES
    }


def write_project(name: str) -> Path:
    """Put together the project whose wheelkiln.yaml is projects/NAME.yaml, and return its root."""
    root = WORK / "projects" / name
    for source in (HERE / "csrc", HERE / "projects/configs"):
        shutil.rmtree(root / source.name, ignore_errors=True)
        shutil.copytree(source, root / source.name)
    shutil.copy(HERE / "projects/pyproject.toml", root)
    shutil.copy(HERE / f"projects/{name}.yaml", root / "wheelkiln.yaml")
    (root / "csrc/table.inc").write_text("".join(f"{value}u,\n" for value in TABLE))
    (root / "kit").mkdir(exist_ok=True)
    (root / "kit/__init__.py").touch()
    # With this, a wheel can be over a limit that its one library is within.
    (root / "kit/ballast.bin").write_bytes(random.Random(0).randbytes(30_000))
    return root


def build(what: Build, standins: Path) -> Path:
    """Fetch what a variant lacks, and return its wheel."""
    root = write_project(what.project)
    env = {}
    if what == TORCH:  # pip may be set up to prefer CPU builds of torch, and PyPI's are for CUDA.
        with (root / "wheelkiln.yaml").open("a") as config:
            config.write(f"defaults: {{torch.index: '{PYPI_SIMPLE_ENDPOINT}'}}\n")
    if what == STANDINS:  # They stay out of the user's cache, which only lends its toolchains.
        cache = WORK / "standin-cache"
        cache.mkdir(exist_ok=True)
        (cache / "toolchains").unlink(missing_ok=True)
        (cache / "toolchains").symlink_to(cache_directory() / "toolchains")
        env = {"WHEELKILN_CACHE_DIR": str(cache), "PIP_NO_INDEX": "1"}
        env["PIP_FIND_LINKS"] = standins.as_uri()
    variant = f"--variant={what.variant}"
    wheelkiln("-C", root, "toolchain", "install", "--needed", variant, env=env)
    wheel = root / wheelkiln("-C", root, "wheel", variant, env=env).splitlines()[0]
    if what in (STANDINS, TORCH):
        require_member(wheel, "*/gpu-*.build")
    return wheel


def derive(recipe: Recipe, wheel: Path, directory: Path) -> list[Path]:
    """Write a case's wheel and any parts into `directory`, and return them in that order."""
    if recipe.shrink:
        wheel = shrink(wheel, recipe.shrink, WORK / "shrunk")
    if recipe.split:
        return split(wheel, recipe.split, directory)
    directory.mkdir(parents=True)
    return [Path(shutil.copy(wheel, directory))]


def shrink(wheel: Path, how: Shrink, directory: Path) -> Path:
    """Return the shrunk wheel. A step that did nothing would leave its case without meaning."""
    shutil.rmtree(directory, ignore_errors=True)
    report = json.loads(wheelkiln("shrink", wheel, "-o", directory, "--json", *how.options))
    saving = {step["name"] for step in report["steps"] if step["saved"] > 0}
    idle = set(how.steps) - saving
    if idle:
        sys.exit(f"{wheel}: shrink saved nothing by {', '.join(sorted(idle))}. Adjust cases.py.")
    return Path(report["path"])


def split(wheel: Path, how: Split, directory: Path) -> list[Path]:
    """Return the main wheel and its parts, each of which holds what the case is about."""
    limit = f"--limit={int(how.share * wheel.stat().st_size)}c"
    report = json.loads(wheelkiln("split", wheel, "-o", directory, limit, "--json"))
    main_wheel, *parts = (Path(each["path"]) for each in report["wheels"])
    for part in parts:
        require_member(part, how.moved)
    return [main_wheel, *parts]


def require_member(wheel: Path, pattern: str) -> None:
    """Stop unless some member of a wheel matches the pattern."""
    with zipfile.ZipFile(wheel) as archive:
        if not fnmatch.filter(archive.namelist(), pattern):
            sys.exit(f"{wheel} has no {pattern}, so it would not test that. Adjust cases.py.")


def ask_for_verdicts(wheels: Sequence[Path]) -> list[list[dict[str, Any]]]:
    """Return each wheel's builds, with what `gpus` says of each under every driver.

    The machine with the GPU has no wheelkiln, so it looks its GPU and driver up in this.
    """

    def ask(*options: str) -> list[list[dict[str, Any]]]:
        entries = json.loads(wheelkiln("gpus", "--json", *options, *wheels))["wheels"]
        by_path = {Path(entry["path"]): entry.get("builds", [entry]) for entry in entries}
        return [by_path[wheel] for wheel in wheels]

    newest = ask()
    described = [[describe_build(entry) for entry in entries] for entries in newest]
    for driver in DRIVERS:
        is_new_enough = True
        for builds, entries, best in zip(described, ask(f"--driver={driver}"), newest, strict=True):
            for each, entry, best_entry in zip(builds, entries, best, strict=True):
                each["verdicts"][driver] = verdicts_by_gpu(entry)
                is_new_enough &= verdicts_by_gpu(entry) == verdicts_by_gpu(best_entry)
        if is_new_enough:
            break
    return described


def describe_build(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the torch that a build in the report of `gpus` is for, with no verdicts yet."""
    label = _TORCH_LABEL.match(entry.get("label", ""))
    if not label:
        return {"torch": "", "cuda": "", "verdicts": {}}
    return {"torch": label["release"], "cuda": label["cuda"] or "", "verdicts": {}}


def verdicts_by_gpu(entry: dict[str, Any]) -> dict[str, list[str | int]]:
    """Return the verdict, the units that run and all units, of the one binary with GPU code."""
    (binary,) = entry["libraries"]
    units = entry["units"][binary]
    return {gpu: [verdict, *units[gpu]] for gpu, verdict in entry["libraries"][binary].items()}


if __name__ == "__main__":
    main()
