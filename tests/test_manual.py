"""The manual's commands, links and examples."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from support.project import PYPROJECT, Project
from support.servers import free_port
from support.tools import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_tutorial_ends_with_an_installed_release(tmp_path):
    script = "".join(blocks(REPOSITORY / "docs/tutorial.md", "sh"))
    script = script.replace("/path/to/wheelkiln", str(REPOSITORY)).replace("8080", str(free_port()))
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    with (tmp_path / "log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=env,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        status = shell.wait()
        with suppress(ProcessLookupError):  # After a failure, the index is still running.
            os.killpg(shell.pid, signal.SIGTERM)
    output = (tmp_path / "log").read_text()
    assert status == 0, output
    assert re.search(r"7\.5 +T4, RTX 20 +none", output)
    assert "\n42.0\n" in output
    assert len(list((tmp_path / "index").iterdir())) == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_yaml_examples_load(page, project):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
    for example in blocks(page, "yaml"):
        is_config = re.match(r"# (?!wheelkiln)\S+\.yaml", example)
        files = {"configs/shown.yaml": example, "wheelkiln.yaml": ""}
        project.write(
            {"pyproject.toml": PYPROJECT} | (files if is_config else {"wheelkiln.yaml": example})
        )
        project.run("explain", *(["--config=shown"] if is_config else []))


def test_every_commands_help_has_examples(project):
    commands = re.findall(r"^  ([a-z-]+)  ", project.run("--help").stdout, re.MULTILINE)
    assert len(commands) > 15
    for command in (name for name in commands if not name.startswith("-")):
        assert f"examples:\n  wheelkiln {command}" in project.run(command, "--help").stdout


def test_this_projects_own_zenodo_file_is_current():
    Project(REPOSITORY).run("zenodo", "write", "--check")
    assert json.loads((REPOSITORY / ".zenodo.json").read_text())["title"] == "wheelkiln"
