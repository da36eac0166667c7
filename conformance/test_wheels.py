"""Large GPU wheels from PyPI, read by wheelkiln and by cuobjdump."""

import pytest
from support.project import Project
from support.tools import gpu_targets

LINUX = ("manylinux", "x86_64")
WHEELS = [
    ("xgboost", "3.2.0", *LINUX),
    ("bitsandbytes", "0.50.2", *LINUX),
    ("cupy-cuda12x", "14.3.0", "cp311", *LINUX),
]
# Wheel MB, measured apart from wheelkiln, and checked by cutting entries out and recompressing.
XGBOOST = {
    "sm_50": 13.00, "sm_60": 12.79, "sm_70": 11.15, "sm_80": 11.48, "sm_90": 12.13,
    "sm_100": 13.46, "sm_120": 11.89, "ptx_120": 22.12, "symbol_tables": 7.9,
}  # fmt: skip


def sizes(directory, wheel):
    return Project(directory).run("size", wheel, "--limit=1G", "--json").json["wheels"][0]


@pytest.mark.parametrize("release", WHEELS, ids=lambda release: release[0])
def test_the_targets_are_cuobjdumps_and_check_passes(download, cuobjdump, release, tmp_path):
    project, wheel = Project(tmp_path / "empty"), download(*release)
    libraries = project.run("gpus", wheel, "--json").json["wheels"][0]["libraries"]
    files = project.unpack(wheel)
    with_code = [p for p in files.rglob("*.so") if b".nv_fatbin" in p.read_bytes()]

    assert {files / name for name in libraries if "8.0" in libraries[name]} == set(with_code)
    theirs = {target for path in with_code for target in gpu_targets(path, cuobjdump)}
    # cuobjdump drops the f from the names of cubins.
    ours = {t for t in sizes(project.root, wheel)["gpu_code"] if not t.startswith("gfx")}
    assert {t.rstrip("f") for t in ours} == {t.rstrip("f") for t in theirs}
    project.run("check", wheel, "--limit=1G")


def test_xgboosts_bytes_are_within_two_percent_of_the_reference(download, tmp_path):
    found = sizes(tmp_path, download(*WHEELS[0]))
    ours = {part: (found["gpu_code"] | found["other"])[part] / 1e6 for part in XGBOOST}
    assert ours == pytest.approx(XGBOOST, rel=0.02)


def test_a_windows_dll_has_the_targets_of_its_linux_twin(download, tmp_path):
    found = sizes(tmp_path, download("xgboost", "3.2.0", "win_amd64"))
    assert [*found["gpu_code"], "symbol_tables"] == list(XGBOOST)
