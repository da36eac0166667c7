"""The manual's commands, links, examples, quoted messages and generated files."""

import ast
import json
import os
import re
import runpy
import signal
import subprocess
import sys
from contextlib import suppress

import jsonschema
import pytest
import yaml
from support.commands import run
from support.project import PYPROJECT, Project
from support.servers import free_port
from support.tools import EXAMPLE, REPOSITORY

MANUAL = sorted(REPOSITORY.glob("docs/**/*.md"))
PAGES = [*sorted(REPOSITORY.glob("*.md")), EXAMPLE / "README.md", *MANUAL]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from headings. A comment in a code block is no heading."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def generated_files():
    return runpy.run_path(str(REPOSITORY / "scripts/generate_reference.py"))["generated_files"]()


def strings_in_the_source():
    """Literals as Python joins them across lines, without comments and docstrings."""
    for path in REPOSITORY.glob("src/wheelkiln/**/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_text and node not in docstrings:
                yield node.value
    for path in REPOSITORY.glob("src/wheelkiln/**/*.c"):
        yield from re.findall(r'"(.*)"', path.read_text())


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
    assert len(list((tmp_path / "index").iterdir())) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere_and_yaml_examples_load(page, project):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            assert anchor in anchors(target), file
    for example in blocks(page, "yaml"):
        is_config = re.match(r"# (?!wheelkiln)\S+\.yaml", example)
        files = {"configs/shown.yaml": example, "wheelkiln.yaml": ""}
        project.write(files if is_config else {"wheelkiln.yaml": example})
        # The key `name` is only for a project that has no [project] table.
        states_name = re.search(r"(?m)^name:", example)
        without_table = '[build-system]\nrequires = ["setuptools"]'
        project.write({"pyproject.toml": without_table if states_name else PYPROJECT})
        project.run("explain", *(["--config=shown"] if is_config else []))


def test_the_index_of_the_manual_lists_every_page():
    index = REPOSITORY / "docs/README.md"
    links = re.findall(r"\]\((.*?)\)", index.read_text())
    assert {index.parent / link for link in links} == set(MANUAL) - {index}


def test_every_message_on_the_troubleshooting_page_is_in_the_source():
    page = (REPOSITORY / "docs/how-to/troubleshooting.md").read_text()
    first_column = re.findall(r"^\| (?!Message |---)(.*?) \|", page, re.MULTILINE)
    assert len(first_column) > 30
    source = "\n".join(strings_in_the_source())
    for quoted in first_column:
        assert re.fullmatch("`[^`]+`", quoted), "Each row starts with one message, as code."
        for fragment in quoted.strip("`").split("…"):
            is_printed = fragment.strip() in source
            assert is_printed, f"{fragment!r} of {quoted} is not in the source."


def test_the_reference_and_the_schemas_are_current():
    for name, text in generated_files().items():
        assert (REPOSITORY / name).read_text() == text, "Run scripts/generate_reference.py"


def test_the_schemas_take_real_files_and_refuse_a_typo():
    schemas = {n: json.loads(t) for n, t in generated_files().items() if n.endswith(".json")}
    of_project, of_config = schemas.values()
    jsonschema.validate(yaml.safe_load((EXAMPLE / "wheelkiln.yaml").read_text()), of_project)
    for config in (REPOSITORY / "configs").iterdir():
        jsonschema.validate(yaml.safe_load(config.read_text()), of_config)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"cuda": {"capabilites": []}}, of_config)


def test_every_commands_help_has_examples(project):
    commands = re.findall(r"^  ([a-z-]+)  ", project.run("--help").stdout, re.MULTILINE)
    assert len(commands) > 15
    for command in (name for name in commands if not name.startswith("-")):
        assert f"examples:\n  wheelkiln {command}" in project.run(command, "--help").stdout


def test_this_projects_own_zenodo_file_is_current():
    Project(REPOSITORY).run("zenodo", "write", "--check")
    assert json.loads((REPOSITORY / ".zenodo.json").read_text())["title"] == "wheelkiln"


def test_help_imports_nothing_heavy():
    def imported(*arguments):
        report = run(sys.executable, "-X", "importtime", *arguments).stderr
        return {line.split("|")[-1].strip().partition(".")[0] for line in report.splitlines()}

    ours = imported("-m", "wheelkiln", "--help") - imported("-c", "")
    assert "wheelkiln" in ours
    assert not ours & {"yaml", "packaging", "nox", "rich", "subprocess", "filelock", "zipfile"}
