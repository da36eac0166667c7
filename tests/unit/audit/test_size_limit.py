"""The size limit, in `wheel` and in `size`."""

import os
import shutil

import pytest
from support.project import PYPROJECT


@pytest.fixture
def pure(project):
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": "", "src/demo/__init__.py": ""})
    project.write({"src/demo/weights.bin": os.urandom(50_000)})
    return project


def test_a_failure_gives_bytes_limit_excess_and_largest_members(pure):
    pure.write({"wheelkiln.yaml": "defaults: {size_limit: 10k}"})
    result = pure.run("wheel", status=1)
    size = (pure.root / result.stdout.strip()).stat().st_size

    for part in (f"{size:,} bytes", "10,240 bytes", f"{size - 10240:,} bytes", "wheelkiln.yaml:1"):
        assert part in result.stderr
    assert "50,000  demo/weights.bin" in result.stderr
    assert "wheelkiln size" in result.stderr
    assert "wheelkiln fit" not in result.stderr  # It has no GPU code.


def test_a_build_that_is_just_too_large_is_told_the_setting(pure):
    wheel = pure.wheel()
    limit = f"{wheel.stat().st_size - 1}c"
    setting = "set shrink: [strip, deflate]"

    assert setting in pure.run("wheel", f"--set=size_limit={limit}", status=1).stderr
    assert setting not in pure.run("size", wheel, f"--limit={limit}", status=1).stderr


def test_a_wheel_of_exactly_the_limit_passes(pure):
    wheel = pure.wheel()
    size = wheel.stat().st_size
    assert pure.run("size", wheel, f"--limit={size}c", "--json").json["wheels"][0]["ok"]
    over = pure.run("size", wheel, f"--limit={size - 1}c", "--json", status=1).json["wheels"][0]
    assert (over["ok"], over["bytes"], over["limit"]) == (False, size, size - 1)


@pytest.mark.parametrize(
    ("limit", "enable", "status"), [("1k", "", 1), ("1k", 1, 1), ("1k", 0, 0), ("1.5Q", 1, 2)]
)
def test_tensorflows_variables_count_in_a_project_and_outside(pure, limit, enable, status):
    wheel = pure.wheel()
    env = {"TFCI_WHL_SIZE_LIMIT": limit, "TFCI_WHL_SIZE_LIMIT_ENABLE": enable}
    pure.run("wheel", env=env, status=status)
    (pure.root / "wheelkiln.yaml").unlink()
    pure.run("size", wheel, env=env, status=status)


def test_no_wheel_is_no_pass(pure):
    (pure.root / "dist").mkdir()
    for place in ((), ("dist",), ("dist/absent.whl",)):
        pure.run("size", *place, status=2)


def test_an_older_wheel_is_neither_judged_nor_deleted(pure):
    old = pure.wheel()
    pure.write({"pyproject.toml": PYPROJECT.replace("1.0", "2.0"), "dist/default/mine.txt": "x"})
    pure.run("size", status=2)
    new = pure.wheel()
    old.touch()

    assert [entry["path"] for entry in pure.run("size", "--json").json["wheels"]] == [str(new)]
    assert old.exists()
    assert (new.parent / "mine.txt").exists()


def test_a_wheel_gets_its_variants_limit_wherever_it_lies(pure, tmp_path):
    pure.write({"wheelkiln.yaml": "variants: {a: {}, b: {name_suffix: -b, size_limit: 1M}}"})
    moved = shutil.copy(pure.wheel("--variant=b"), tmp_path)
    assert pure.run("size", moved, "--json").json["wheels"][0]["limit"] == 1 << 20


def test_an_experiment_never_replaces_a_release_wheel(pure):
    directories = [pure.wheel(*s).parent.name for s in ((), ("--config=dbg",), ("--set=jobs=1",))]
    assert directories == ["default", "default+dbg", "default+custom"]
