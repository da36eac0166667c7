"""ROCm wheels from PyPI, read by wheelkiln and by clang-offload-bundler."""

import re
import sys
from collections import Counter

import pytest
from support.commands import run
from support.project import Project
from support.shrinking import shrunk

from wheelkiln.toolchain.install import provision, recipes

LINUX = ("manylinux", "x86_64")
BITSANDBYTES, CUPY = (
    ("bitsandbytes", "0.51.0", *LINUX),
    ("cupy-rocm-7-0", "14.2.0", "cp311", *LINUX),
)
# The library, its number of targets, and uncompressed bytes measured apart from wheelkiln.
MEASURED = [
    (BITSANDBYTES, "rocm72", 15, {"gfx90a": 1_038_816, "gfx942": 1_039_712, "gfx1100": 3_271_264}),
    (CUPY, "/cub.", 9, {"gfx90a": 12_740_720, "gfx942": 20_114_512}),
]
PEAK_KILOBYTES = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.fixture(scope="module")
def bundler():
    recipe = recipes.Recipe("clang-tools-22", "", ["clang-tools 22.*"])
    provision.install(recipe)
    return recipe.prefix / "bin/clang-offload-bundler"


def unbundled(bundler, library, directory):
    """Each image of each bundle, with its target. The tool takes one bundle at a time."""
    run("objcopy", "-O", "binary", "--only-section=.hip_fatbin", library, directory / "section")
    section, found = (directory / "section").read_bytes(), []
    magics = (b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")
    starts = [at for at in range(0, len(section), 4096) if section.startswith(magics, at)]
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        if section.startswith(b"CCOB", start):  # It takes no padding after a stream.
            end = start + int.from_bytes(section[start + 8 : start + 12], "little")
        (directory / "bundle").write_bytes(section[start:end])
        given = (bundler, "--type=o", f"--input={directory / 'bundle'}")
        for target in re.findall("hip.*", run(*given, "--list").stdout):
            run(*given, "--unbundle", f"--targets={target}", f"--output={directory / 'image'}")
            found.append((re.search(r"gfx[\w-]+", target)[0], (directory / "image").read_bytes()))
    return sorted(found)


@pytest.mark.parametrize(("release", "part", "count", "measured"), MEASURED, ids=["bnb", "cupy"])
def test_each_targets_bytes(download, bundler, tmp_path, release, part, count, measured):
    project, wheel = Project(tmp_path / "empty"), download(*release)
    found = project.run("size", wheel, "--json").json["wheels"][0]
    ((name, ours),) = (each for each in found["gpu_code_expanded"].items() if part in each[0])

    theirs = Counter()
    for target, image in unbundled(bundler, project.unpack(wheel) / name, tmp_path):
        theirs[target] += len(image)
    assert (ours, len(ours), found["unreadable"]) == (theirs, count, {})
    assert measured.items() <= ours.items()


def test_cupy_is_read_in_little_memory_and_needs_rocm_7(download, tmp_path):
    command = (sys.executable, "-m", "wheelkiln", "size", download(*CUPY))
    assert int(run(sys.executable, "-c", PEAK_KILOBYTES, *command).stdout) < 200_000
    needs = Project(tmp_path).run("needs", download(*CUPY), "--json").json["wheels"][0]["needs"]
    assert needs["rocm"] == "7" and "gfx942" in needs["amd_targets"] and "driver" not in needs


def test_dropping_a_target_leaves_the_others_unchanged(download, bundler, tmp_path):
    project, wheel = Project(tmp_path / "empty"), download(*CUPY)

    smaller, report = shrunk(project, wheel, "--drop=gfx908,gfx1201")

    old, new = (
        unbundled(bundler, next(project.unpack(each).rglob("cub.*.so")), tmp_path)
        for each in (wheel, smaller)
    )
    assert new == [image for image in old if image[0] not in ("gfx908", "gfx1201")] != old
    assert report["changes"] == {"gfx908": "none", "gfx1201": "none"}
