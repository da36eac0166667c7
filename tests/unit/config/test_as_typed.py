"""Each way of typing a value gives the clean result, or an error that names the cause."""

import pytest

from wheelkiln.config import Selection, load_project, texts
from wheelkiln.config.resolve import resolve
from wheelkiln.errors import ConfigError

CMAKE = "libraries:\n  z:\n    cmake:\n      "
MATRIX = "variants:\n  g:\n    matrix:\n      "
CURLY = "\u201c{}\u201d".format


@pytest.fixture
def load(tmp_path):
    def loaded(text, encoding="utf-8", newline="\n"):
        (tmp_path / "wheelkiln.yaml").write_text(text, encoding=encoding, newline=newline)
        return load_project(tmp_path)

    return loaded


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("torch.version", "2.10", "2.10"),
        ("torch.version", "2.9.0RC1+CU128", "2.9.0rc1+cu128"),
        ("torch.stable", "OFF", ""),
        ("free_threaded", "YES", True),
        ("shrink", "Deflate, Strip", ("strip", "deflate")),
        ("shrink", "[strip,deflate]", ("strip", "deflate")),
        ("provided_libs", "libmpi.so*", ("libmpi.so*",)),
        ("rocm.targets", "GFX942;gfx90a:XNACK+", ("gfx90a:xnack+", "gfx942")),
        ("rocm.root", r"C:\tools\rocm", r"C:\tools\rocm"),
    ],
)
def test_a_setting_means_the_same_in_a_file_a_config_and_set(load, tmp_path, key, typed, meant):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/mine.yaml").write_text(f"{key}: {typed}", encoding="utf-16")
    project = load(f"variants:\n  v:\n    {key}: {typed}")
    ways = [Selection("v"), Selection(configs=("mine",)), Selection(sets=(f"{key}={typed}",))]
    assert [resolve(project, way, {}).entries[key].value for way in ways] == [meant] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_words_in_any_case(load, encoding):
    text = "pythons: [3.10, 3.14T]\nrelease:\n  repository: None\n  zenodo_record: NEW\n"
    project = load(f"{text}defaults:\n  description: {CURLY('Fast')}\n", encoding, "\r\n")
    assert texts(project.pythons) == ("3.10", "3.14t")
    assert texts(tuple(project.release.values())) == ("none", "new")
    assert project.defaults.description == CURLY("Fast")


@pytest.mark.parametrize(
    ("axis", "names"),
    [
        ("torch.version: 2.10", ["g-torch2.10"]),
        ('cuda.version: [12.9, ""]', ["g-cuda12.9", "g-cudanone"]),
        ("free_threaded: [True, FALSE]", ["g-freetrue", "g-freefalse"]),
        ("shrink: [OFF, [strip, deflate]]", ["g-shrinkoff", "g-shrinkstrip_deflate"]),
    ],
)
def test_the_variants_of_a_matrix(load, axis, names):
    assert list(load(MATRIX + axis).variants) == names


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("{A: False, B: 1.10, C: 'null'}", {"A": "OFF", "B": "1.10", "C": "null"}),
        (r"""-DA='x\y' -DB=\"c\" -DC=-Wl,-z""", {"A": r"x\y", "B": '"c"', "C": "-Wl,-z"}),
        ("{A: '{project}/x', B: -O2 -DC=1}", {"A": "{project}/x", "B": "-O2 -DC=1"}),
    ],
)
def test_the_options_of_cmake(load, typed, meant):
    options = load(f"{CMAKE}options: {typed}").targets[0].under_any_build().cmake_options
    assert {name: value.text for name, value in options.items()} == meant


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (r'defaults: {rocm.root: "C:\tools\amd"}', "backslash as an escape"),
        (r'defaults: {rocm.root: "C:\Program Files"}', "backslash as an escape"),
        (r'defaults: {rocm.root: "C:\Users"}', "backslash as an escape"),
        (r'libraries: {z: {prebuilt: "vendor\a.a"}}', "backslash as an escape"),
        (r"libraries: {z: {precompiled_header: torch\all.h}}", "Write paths with /"),
        (CMAKE + r"source: third_party\z", "Write paths with /"),
        (r"release: {static_index: {folder: dist\index}}", "Write paths with /"),
        ("defaults:\n  provided_libs: a.so,b.so", "as a list"),
        ("pythons: 3.11, 3.12", "as a list"),
        (MATRIX + "torch.version: 2.9, 2.10", "as a list"),
        (CMAKE + "options: -DA=OFF, -DB=ON", "as a mapping"),
        (CMAKE + "options: A=OFF,B=ON", "as a mapping"),
        (CMAKE + "options: [-DA=OFF -DB=ON]", "as a mapping"),
        (CMAKE + "options: {A: null}", "A has no value"),
        (MATRIX + "cuda.version: [12.9, null]", "has no value"),
        ("defaults:\n  local_version: {cuda}", "Quote text that starts with a placeholder"),
        ("defaults:\n  local_version: {cuda}torch{torch}", "starts with * & @ {"),
        (CMAKE + "options: {A: {project}}", "starts with {"),
        ("defaults:\n  torch.index: https://x.test/cu${cuda}", "Write {cuda}."),
        ("defaults:\n  torch.index: https://x.test/cu{{cuda}}", "Write {cuda}."),
        (CMAKE + "options: {A: '{PROJECT}/x'}", "Write {project}."),
        ("release: {static_index: {base_url: 'https://x.test/${tag}'}}", "Write {tag}."),
        ("defaults: {provided_libs: [*.so]}", "Quote a pattern"),
        ("libraries: {z: {precompiled_header: <vector>}}", "with no <>"),
        ("pythons: 3.9", "from 3.10"),
        ("pythons: 3.05", "from 3.10"),
        ("defaults: {abi3: 3.05}", "such as 3.11"),
        (r"defaults: {rocm.copts: -Ivendor\include -O3}", "drops a backslash"),
        (f"defaults: {{provided_libs: [{CURLY('libmpi.so*')}]}}", "curly quote"),
        (f"defaults: {{rocm.copts: {CURLY('-O3 -g')}}}", "curly quote"),
        (f"defaults: {{defines: {{A: {CURLY('x')}}}}}", "curly quote"),
        (f"{CMAKE}options: {{A: {CURLY('OFF')}}}", "curly quote"),
        ("defaults: {torch: on}", "add torch to the deps"),
        ("defaults: {Torch: {version: 2.9}}", "Did you mean torch?"),
        (MATRIX + "python: [3.12]", "List them as pythons"),
        (MATRIX + "exclude: [{mode: dbg}]", "matrix_exclude"),
    ],
)
def test_a_slip_gets_its_line_and_its_cause(load, text, said):
    with pytest.raises(ConfigError) as caught:
        load(text)
    (problem,) = caught.value.problems
    assert problem.location.line == len(text.splitlines())
    assert said in str(problem)
