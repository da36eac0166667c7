"""build, pip and uv drive the backend."""

import sys
from pathlib import Path

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG, PYPROJECT
from support.tools import new_venv, uv
from support.wheelkiln_itself import own_wheel

# Each digit of the answer shows whether one config setting arrived.
DIGITS = """
defaults:
  defines: {VARIANT: 0, FIRST: 0, SECOND: 0, SET: 0}
variants:
  plain: {}
  marked:
    name_suffix: -marked
    defines: {VARIANT: 1}
"""
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


@pytest.fixture
def demo(project):
    project.extension("VARIANT * 1000 + FIRST * 100 + SECOND * 10 + SET", config=CONFIG + DIGITS)
    project.write(
        {"configs/first.yaml": "defines: {FIRST: 2}", "configs/second.yaml": "defines: {SECOND: 3}"}
    )
    return project


@pytest.fixture(scope="module")
def isolated_pyproject(tmp_path_factory):
    wheel = own_wheel(tmp_path_factory.mktemp("wheelkiln"))
    return PYPROJECT.replace("requires = []", f'requires = ["wheelkiln @ {wheel.as_uri()}"]')


def wheel_command(frontend: str, out: Path) -> tuple[object, ...]:
    """Without isolation, so the wheelkiln under test is the backend."""
    if frontend == "build":
        return (sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", out)
    if frontend == "pip":
        return (*PIP, "wheel", "--no-build-isolation", "--no-index", "--wheel-dir", out)
    return (uv(), "build", "--wheel", "--no-build-isolation", "-p", sys.executable, "-o", out)


@pytest.mark.parametrize("frontend", ["build", "pip", "uv"])
def test_config_settings_select_the_build(demo, frontend, tmp_path):
    settings = ("-Cvariant=marked", "-Cconfig=first", "-Cconfig=second", "-Cset=defines.SET=4")
    run(*wheel_command(frontend, tmp_path / "out"), *settings, demo.root)

    (wheel,) = (tmp_path / "out").glob("*.whl")
    assert wheel.name.startswith("demo_marked-1.0-")
    assert demo.python(wheel, ANSWER) == "1234"


@pytest.mark.parametrize(
    ("frontend", "setting", "status", "way_out"),
    [
        ("pip", "-Cvariant=markd", 1, "Did you mean marked?"),
        ("pip", "-Cvarient=marked", 1, "Did you mean variant?"),
        ("build", "-Cconfig=frist", 1, "Did you mean first?"),
    ],
)
def test_a_wrong_setting_stops_the_build(demo, frontend, setting, status, way_out, tmp_path):
    result = run(*wheel_command(frontend, tmp_path / "out"), setting, demo.root, status=status)

    assert way_out in result.output
    assert not list(tmp_path.rglob("*.whl"))


def test_an_isolated_build_makes_the_wheel_from_the_sdist(demo, isolated_pyproject, tmp_path):
    demo.write({"pyproject.toml": isolated_pyproject})
    build = (sys.executable, "-m", "build", "--installer", "uv", "--outdir", tmp_path / "out")
    run(*build, "-Cvariant=marked", demo.root)

    (wheel,) = (tmp_path / "out").glob("demo_marked-1.0-*.whl")
    assert (tmp_path / "out" / "demo_marked-1.0.tar.gz").is_file()
    assert demo.python(wheel, ANSWER) == "1000"


def test_uv_installs_a_renamed_variants_sdist_with_no_settings(demo, isolated_pyproject, tmp_path):
    demo.write({"pyproject.toml": isolated_pyproject})
    sdist = demo.root / demo.run("sdist", "--variant", "marked").stdout.splitlines()[0]

    assert run(new_venv(tmp_path / "venv", sdist), "-c", ANSWER).stdout == "1000\n"


def test_pip_install_is_not_stopped_by_the_size_limit(project, isolated_pyproject, tmp_path):
    project.extension(config=CONFIG + "defaults: {size_limit: 100c}\n")
    project.write({"pyproject.toml": isolated_pyproject})
    python = new_venv(tmp_path / "venv")

    run(*PIP, "--python", python, "install", ".", cwd=project.root)

    assert run(python, "-c", ANSWER).stdout == "42\n"
    assert "100 bytes" in project.run("wheel", status=1).output
