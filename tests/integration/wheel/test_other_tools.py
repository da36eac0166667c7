"""Written wheels, beside `wheel pack` and in the hands of pip and uv."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import zlib_ng.zlib_ng
from support.packing import TEXT, unzip

PIP = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check"]


@pytest.mark.parametrize("installer", [PIP, [sys.executable, "-m", "uv", "--no-cache", "pip"]])
def test_installs_and_runs(pack, lay_out, tmp_path, installer):
    lay_out({"LICENSE": "terms"})
    members = {"p/__init__.py": b"def main(): print(42)", "p/rows": TEXT}
    wheel, site = pack(members, 'scripts = {answer = "p:main"}'), tmp_path / "site"
    subprocess.run([*installer, "install", "-q", "--no-index", "--target", site, wheel], check=True)
    assert subprocess.check_output(site / "bin/answer", env={"PYTHONPATH": site}) == b"42\n"
    assert (site / "p/rows").read_bytes() == TEXT
    assert (site / "fast_ops-1.0.dist-info/licenses/LICENSE").read_text() == "terms"


def test_best_is_no_larger_than_wheel_pack(pack, tmp_path):
    members = {f"p/{path.name}": path for path in Path(os.__file__).parent.glob("[a-d]*.py")}
    members |= {"p/core.so": Path(zlib_ng.zlib_ng.__file__), "p/rows": TEXT}
    wheel = pack(members, compression="best")
    unzip("-q", wheel, "-d", tmp_path / "tree")
    subprocess.run([sys.executable, "-m", "wheel", "pack", "tree"], cwd=tmp_path, check=True)
    assert wheel.stat().st_size <= (tmp_path / wheel.name).stat().st_size
