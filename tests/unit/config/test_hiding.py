"""Secrets and this machine's directories stay out of what is printed and stored."""

import json
import tarfile

import pytest
from support.project import PYPROJECT

from wheelkiln.config.hiding import without_paths
from wheelkiln.pipeline.record import BuildRecord, record_path

URL = "https://sam:hunter@2@example.org/x"
SECRETS = [
    f"defines.SERVER={URL}",
    "defines.API_KEY=hunter",
    f"copts=-DSERVER={URL}",
    "linkopts=-Wl,--defsym,token=hunter",
    f"cc=gcc -DSERVER={URL}",
    f"launcher=cache --remote={URL}",
    "launcher=cache --token hunter",
    f"per_file=[{{match: a.c, copts: ['-DSERVER={URL}']}}]",
    f"env.PROXY={URL}",
]


@pytest.fixture
def pure(project):
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": "", "src/demo/__init__.py": ""})
    return project


@pytest.mark.parametrize("argument", SECRETS)
def test_explain_shows_no_secret(pure, argument):
    shown = pure.run("explain", f"--set={argument}").stdout
    assert "***" in shown and "hunter" not in shown and "2@" not in shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/sam doe/x", "***"),
        ("~/sdk", "***"),
        ("-I/home/sam", "-I***"),
        ("-isystem/home/sam", "-isystem***"),
        ("-Wl,-rpath,/home/sam", "-Wl,-rpath,***"),
        ('-DDATA="/home/sam"', '-DDATA="***'),
        ("tool @ file:///home/sam", "tool @ file://***"),
        ("-Iinclude/sub", None),
        ("-Wl,-rpath,$ORIGIN/../lib", None),
        ("https://example.org/simple", None),
        ("numpy~=2.0", None),
    ],
)
def test_absolute_paths_are_hidden(text, shown):
    assert without_paths(text) == (shown or text)


def test_the_record_has_no_path_and_no_secret(pure):
    shell = {
        "CPATH": "../samdoe/include",
        "CUDA_HOME": "/home/samdoe/cuda",
        "CC": "/home/samdoe/bin/gcc",
        "CFLAGS": "-O3 -I/home/samdoe -DTOKEN=hunter -DMAX_TOKENS=8",
    }
    stored = record_path(pure.wheel(f"--set=defines.SERVER={URL}", env=shell)).read_text()
    assert "samdoe" not in stored and "hunter" not in stored
    record = json.loads(stored)
    assert record["settings"]["conlyopts"] == ["-O3", "-I***", "-DTOKEN=***", "-DMAX_TOKENS=8"]
    assert record["environment"]["CPATH"] == "***"


def test_an_older_record_gives_the_manifest_neither():
    values = {"cuda.root": "/home/samdoe", "defines": {"TOKEN": "hunter"}, "mode": "opt"}
    older = BuildRecord("default", "", "", values, {}, environment={"CPATH": "/home/samdoe"})
    public = older.for_publishing()
    assert public.settings == {"cuda.root": "***", "defines": {"TOKEN": "***"}, "mode": "opt"}
    assert public.environment == {"CPATH": "***"}


def test_an_sdist_keeps_no_private_setting(pure):
    sets = ("name_suffix=-x", "cuda.root=/home/samdoe", "defines.TOKEN=hunter")
    result = pure.run("sdist", *(f"--set={each}" for each in sets))
    with tarfile.open(pure.root / result.stdout.strip()) as sdist:
        pyproject = sdist.extractfile("demo_x-1.0/pyproject.toml").read().decode()
    assert "name_suffix=-x" in pyproject
    assert "samdoe" not in pyproject and "hunter" not in pyproject
    assert "--set cuda.root" in result.stderr
