"""Files as editors, Windows and hands write them give the clean file's result, or the cause."""

import json

import pytest
from support.project import PYPROJECT

FILES = {
    "wheelkiln.yaml": "# Café\ndefaults:\n  uses: [mine]\n  defines: {WHO: Zoë}\n",
    "configs/mine.yaml": "mode: dbg\ncopts: [-Wall]\ncuda:\n  capabilities: [sm_80]\n",
    "pyproject.toml": f'{PYPROJECT}keywords = ["naïve"]\n',
    "CITATION.cff": "title: Démo\ntype: Software\nauthors:\n- name: Équipe\nabstract: |\n a\n b\n",
    ".bazelrc": "build:b --copt=-DÉ \\\n  --cxxopt=-O1 # why\nbuild:b --linkopt=-s\n",
}
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom-crlf-unended": lambda text: text.rstrip().replace("\n", "\r\n").encode("utf-8-sig"),
    "blank-lines": lambda text: f"\n\n{text}\n  \n".encode(),
}


def result(project, changed):
    project.write({name: text.encode() for name, text in FILES.items()} | changed)
    project.run("import-bazelrc", ".bazelrc", "--force")
    settings = project.run("explain", "--config=b", "--json").json["settings"]
    project.run("zenodo", "write")
    record = json.loads((project.root / ".zenodo.json").read_bytes())
    return {key: entry["value"] for key, entry in settings.items()}, record


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_as_editors_save_them(project, save):
    clean = result(project, {})
    assert (clean[0]["copts"], clean[1]["title"]) == (["-Wall", "-DÉ"], "Démo")
    assert result(project, {name: save(text) for name, text in FILES.items()}) == clean


@pytest.mark.parametrize(
    "typed",
    [
        "mode: DBG\ncopts: -Wall\ncuda.capabilities: SM_80\n",
        "---\nuses:\nmode: 'dbg'\ncopts:\n- -Wall\ndefines:\ncuda: {capabilities: 8.0}\n...\n",
        "<<: {mode: dbg}\ncopts: [&w -Wall]\ncuda:\n  <<: &gpu {capabilities: [80-real]}\n",
        FILES["configs/mine.yaml"].encode("utf-16"),
    ],
)
def test_as_hands_type_a_config(project, typed):
    assert result(project, {"configs/mine.yaml": typed}) == result(project, {})


def test_yml_counts_and_both_endings_at_once_are_refused(project):
    project.write({name.replace(".yaml", ".yml"): text for name, text in FILES.items()})
    assert project.run("explain", "--json").json["settings"]["mode"]["value"] == "dbg"
    project.write({"wheelkiln.yaml": ""})
    assert "wheelkiln.yml exists too" in project.run("explain", status=2).stderr


@pytest.mark.parametrize("name", [name for name in FILES if name != "configs/mine.yaml"])
def test_another_encoding_is_named_as_the_cause(project, name):
    project.write(FILES | {name: FILES[name].encode("cp1252")})
    command = ("import-bazelrc", name) if name == ".bazelrc" else ("zenodo", "write")
    said = project.run(*command, status=2).stderr
    assert name in said and "UTF-8" in said


@pytest.mark.parametrize("name", ["wheelkiln.yaml", "pyproject.toml"])
def test_what_a_paste_brings_along_is_named(project, name):
    project.write(FILES | {name: f"```\n{FILES[name]}```"})
    assert "Line 1 is a Markdown fence" in project.run("explain", status=2).stderr
    project.write(FILES | {name: FILES[name].replace("= ", "=\xa0").replace("s: [", "s:\xa0[")})
    assert "has a no-break space" in project.run("explain", status=2).stderr
