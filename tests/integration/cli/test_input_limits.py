"""Past a stated limit, the refusal comes within 1 GB of memory and 5 seconds of CPU."""

import sys
import zipfile

import pytest
from support.commands import run
from support.project import PYPROJECT

CAPPED = 'ulimit -v 1000000 -t 5; exec "$@"'
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(50)
)
CHAIN = {f"configs/c{n}.yaml": f"uses: [c{n + 1}]" for n in range(2000)}
DOUBLING = "build:c0 --copt=-a\n" + "".join(
    f"build:c{n + 1} --config=c{n} --config=c{n}\n" for n in range(60)
)
IMPORTS = {f"{n}.rc": f"import {n + 1}.rc\nimport {n + 1}.rc\n" for n in range(60)}
BAZEL, ZENODO = ("import-bazelrc", "0.rc"), ("zenodo", "write")


def refusal(project, *command, status=2):
    wheelkiln = (sys.executable, "-m", "wheelkiln", *command)
    return run("bash", "-c", CAPPED, "-", *wheelkiln, cwd=project.root, status=status).output


@pytest.mark.parametrize(
    ("files", "command", "expected"),
    [
        ({"wheelkiln.yaml": "a: " + "[" * 10**6}, ["explain"], "nesting"),
        ({"wheelkiln.yaml": "a: " + "[" * 65 + "]" * 65}, ["explain"], "limit of 64"),
        ({"wheelkiln.yaml": ALIASES}, ["explain"], "limit of 200,000"),
        ({"wheelkiln.yaml": MERGES}, ["explain"], "limit of 200,000"),
        ({"wheelkiln.yaml": "a: &a [*a]"}, ["explain"], "names no anchor"),
        ({"CITATION.cff": ALIASES}, ZENODO, "limit of 200,000"),
        ({"pyproject.toml": "a = " + "[" * 10**6}, ["explain"], "nested too deeply"),
        ({".zenodo.json": "[" * 10**6}, ["zenodo", "check"], "nest"),
        (CHAIN, ["explain", "--config=c0"], "limit of 100"),
        ({"0.rc": DOUBLING}, BAZEL, "limit of 200,000"),
        (IMPORTS, BAZEL, "limit of 200 imports"),
    ],
)
def test_nesting_and_expansion(project, files, command, expected):
    project.write({"pyproject.toml": PYPROJECT} | files)
    assert expected in refusal(project, *command, status=1 if "check" in command else 2)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("wheelkiln.yaml", ["explain"]),
        ("configs/big.yaml", ["explain", "--config=big"]),
        ("pyproject.toml", ["explain"]),
        ("CITATION.cff", ZENODO),
        (".zenodo.json", ZENODO),
        (".zenodo.json", ["zenodo", "check"]),
        ("0.rc", BAZEL),
    ],
)
def test_a_file_of_gigabytes(project, name, command):
    project.write({"pyproject.toml": PYPROJECT, name: ""})
    with (project.root / name).open("wb") as sparse:
        sparse.truncate(4 << 30)
    said = refusal(project, *command)
    assert name in said and "limit of" in said


def test_a_wheel_that_unpacks_to_far_more(project):
    path = project.root / "bomb-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel, wheel.open("z.so", "w") as z:
        for _ in range(520):
            z.write(bytes(1 << 20))
    for command, status in (("size", 2), ("gpus", 2), ("fit", 2), ("verify", 2), ("check", 1)):
        assert "z.so brings the contents to" in refusal(project, command, path, status=status)
