"""The sessions that a two-line noxfile gets, run by nox itself."""

import json
import re
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from support.commands import Result, run
from support.project import ANSWER, CONFIG, PYPROJECT, Project
from support.tools import REPOSITORY

NOXFILE = "from wheelkiln import sessions\nsessions.register()\n"
VARIANTS = """\
variants:
  one:
    defines: {NUMBER: 1}
  two:
    name_suffix: -two
    defines: {NUMBER: 2}
"""
CITABLE = PYPROJECT + 'license = "MIT"\nauthors = [{ name = "Given Family" }]\n'


@pytest.fixture
def demo(project):
    project.extension("NUMBER", config=CONFIG + VARIANTS)
    project.write({"noxfile.py": NOXFILE, "pyproject.toml": CITABLE})
    return project


def nox(directory: Path, *arguments: object, status: int = 0) -> Result:
    return run(sys.executable, "-m", "nox", "--no-color", *arguments, cwd=directory, status=status)


def listed(directory: Path) -> dict[str, bool]:
    """Each session, and whether it runs by default."""
    lines = re.findall(r"^([*-]) (\S+)", nox(directory, "-l").stdout, re.MULTILINE)
    return {name: marker == "*" for marker, name in lines}


def only_wheel(project: Project, selection: str) -> Path:
    (wheel,) = (project.root / "dist" / selection).glob("*.whl")
    return wheel


def test_a_matrixs_name_is_a_tag_of_its_members_sessions(demo):
    matrix = "variants: {all: {matrix: {jax.version: [0.9, 0.10]}}, other: {}}"
    demo.write({"wheelkiln.yaml": CONFIG + matrix})
    tagged = nox(demo.root, "-l", "--json", "-t", "all").json
    assert {re.sub(r"\w+\(|\)", "", s["name"]) for s in tagged} == {"all-jax0.9", "all-jax0.10"}
    ran = nox(demo.root, "-s", "plan(all-jax0.10)")
    assert "build/all-jax0.10-" in ran.stdout
    assert "all-jax0.9" not in ran.stdout + ran.stderr


def test_each_variant_has_its_sessions_and_the_main_job_is_the_default(demo):
    sessions = listed(demo.root)

    assert {"plan(one)", "plan(two)", "compile(one)", "compile(two)", "sdist"} <= set(sessions)
    by_default = {name for name, default in sessions.items() if default}
    assert by_default == {"wheel(one)", "wheel(two)", "size(one)", "size(two)", "zenodo"}
    assert not (demo.root / "build").exists()


def test_the_repository_runs_the_main_job_by_default_and_its_checks_on_request():
    sessions = listed(REPOSITORY)

    assert {"lint", "typecheck", "tests"} <= set(sessions)
    *job, last = (name for name, default in sessions.items() if default)
    steps = ("wheel", "size", "check", "verify")
    assert job == [*(f"{step}({v})" for step in steps for v in ("cpu", "cuda")), "zenodo"]
    assert last == "summary"


def test_the_main_job_makes_wheels_verdicts_and_zenodo_metadata(demo):
    result = nox(demo.root)

    for variant, answer in (("one", "1"), ("two", "2")):
        wheel = only_wheel(demo, variant)
        assert demo.python(wheel, ANSWER) == answer
        assert f"{wheel.stat().st_size:,} bytes" in result.output
    assert json.loads((demo.root / ".zenodo.json").read_text())["title"] == "demo"


def test_arguments_after_the_dashes_reach_the_session(demo):
    demo.write({"configs/seven.yaml": "defines: {NUMBER: 7}"})
    nox(demo.root, "-s", "wheel(one)", "size(one)", "--", "--config", "seven")

    assert demo.python(only_wheel(demo, "one+seven"), ANSWER) == "7"
    assert not (demo.root / "dist" / "one").exists()


def test_a_session_plans_what_the_command_line_plans(demo):
    selection = ("--config", "dbg", "--json")
    planned = nox(demo.root, "-s", "plan(two)", "--", *selection).json

    assert planned == demo.run("plan", "--variant", "two", *selection).json
    assert "-DNUMBER=2" in planned[0]["arguments"]


def test_compile_and_sdist_sessions(demo):
    nox(demo.root, "-s", "compile(one)", "sdist")

    assert list((demo.root / "build").rglob("_core*.so"))
    sdist, renamed = sorted((demo.root / "dist").rglob("*.tar.gz"))
    assert renamed.name == "demo_two-1.0.tar.gz"
    with tarfile.open(sdist) as archive:
        assert "demo-1.0/csrc/module.cpp" in archive.getnames()


def test_the_project_is_found_from_the_noxfile_wherever_nox_starts(demo, tmp_path):
    (tmp_path / "noxfile.py").write_text(NOXFILE.replace("()", '("project")'))
    elsewhere = demo.root / "csrc"
    planned = nox(elsewhere, "-f", tmp_path / "noxfile.py", "-s", "plan(one)", "--", "--json").json

    assert Path(planned[0]["directory"], planned[0]["file"]).samefile(elsewhere / "module.cpp")


def test_a_bad_config_gives_its_message_even_when_listing(demo):
    demo.write({"wheelkiln.yaml": CONFIG + "varients: {}\n"})
    result = nox(demo.root, "-l", status=2)

    assert "wheelkiln.yaml:4" in result.stderr
    assert "Did you mean variants?" in result.stderr


def test_a_wheel_over_its_limit_fails_that_session_alone(demo):
    demo.write({"wheelkiln.yaml": CONFIG + VARIANTS + "    size_limit: 100c\n"})
    result = nox(demo.root, "-s", "wheel(two)", "zenodo", status=1)

    assert "100 bytes" in result.output
    assert "wheel(two) aborted" in result.stderr
    assert (demo.root / ".zenodo.json").is_file()


def test_size_does_not_pass_without_a_wheel(demo):
    assert "size(one) aborted" in nox(demo.root, "-s", "size(one)", status=1).stderr


def test_a_wrong_argument_fails_the_session_and_builds_nothing(demo):
    result = nox(demo.root, "-s", "wheel(one)", "--", "--config", "dgb", status=1)

    assert "Did you mean dbg?" in result.stderr
    assert not (demo.root / "dist").exists()


def test_the_running_wheelkiln_builds_and_other_requirements_are_provided(demo, tmp_path):
    """The requirement is a .pth file, which notes each Python that starts with it installed."""
    witness = tmp_path / "witness"
    requirement = tmp_path / "demo_tool-1-py3-none-any.whl"
    with zipfile.ZipFile(requirement, "w") as archive:
        note = f"import sys; open({str(witness)!r}, 'a').write(' '.join(sys.orig_argv) + '\\n')"
        archive.writestr("demo_tool.pth", note + "\n")
        info = "demo_tool-1.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: demo-tool\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    requires = [f"wheelkiln @ {tmp_path.as_uri()}/absent", f"demo-tool @ {requirement.as_uri()}"]
    demo.write({"pyproject.toml": CITABLE.replace("[]", json.dumps(requires), 1)})

    nox(demo.root, "-s", "wheel(one)")

    assert f"{demo.root} wheel " in witness.read_text()
    assert demo.python(only_wheel(demo, "one"), ANSWER) == "1"
    assert "demo-tool" not in run(sys.executable, "-m", "pip", "list").stdout.replace("_", "-")


def test_a_selection_after_the_dashes_suits_every_default_session(project):
    project.extension()
    project.write({"noxfile.py": NOXFILE, "pyproject.toml": CITABLE})
    nox(project.root, "--", "--config", "dbg", "--set=jobs=1")
    assert only_wheel(project, "default+dbg+custom")
    assert (project.root / ".zenodo.json").exists()
