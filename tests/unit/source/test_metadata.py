import json
from importlib.metadata import PathDistribution

import pytest
from packaging.metadata import Metadata

from wheelkiln.errors import ConfigError
from wheelkiln.wheel import tags
from wheelkiln.wheel.metadata import Identity
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_dist_info

DYNAMIC = 'dynamic = ["version"]'


def parsed(distribution):
    return Metadata.from_email(distribution.metadata, validate=True)


def test_full_table(described, lay_out):
    lay_out({"README.md": "\ufeff# Größe\r\nFrom here\r\n", "legal/MIT.txt": "x", "NOTICE": "y"})
    distribution = described(
        'description = """\nTwo\nlines\n"""\nreadme = "./README.md"\nlicense = "mit"\n'
        'license-files = ["legal/*"]\nauthors = [{name = "Gïven Family"}]'
    )
    metadata = parsed(distribution)
    assert (metadata.summary, metadata.description) == ("Two lines", "# Größe\nFrom here\n")
    assert (metadata.license_expression, metadata.author) == ("MIT", "Gïven Family")
    assert metadata.license_files == ["legal/MIT.txt"]
    assert distribution.inputs == ("README.md", "legal/MIT.txt")
    assert json.loads(json.dumps(distribution))[2] == "fast_ops-1.0"


@pytest.mark.parametrize("line", ["", 'license = "MIT"', 'license = {file = "LICENSE.txt"}'])
def test_usual_license_files(described, lay_out, line):
    lay_out({"LICENSE.txt": "a\n\nb\n", "LICENSE.txt~": "", "NOTICE": "", "LICENSES/x": ""})
    assert parsed(described(line)).license_files == ["LICENSE.txt", "NOTICE"]


def test_identity(described):
    distribution = described(
        'dependencies = ["numpy"]\n'
        'optional-dependencies = {a = ["scipy"], all = ["fast_ops[a]", "fast-ops-data"]}',
        Identity("-cu13", "CU-130", ("cupy>=13", "numpy")),
        third=DYNAMIC,
        version="v2.0-RC1+gabc",
        open_requirements=True,
    )
    assert distribution.stem == "fast_ops_cu13-2.0rc1+gabc.cu.130"
    assert distribution.requirements == ("numpy", "cupy>=13")
    metadata = parsed(distribution)
    names = [requirement.name for requirement in metadata.requires_dist]
    assert names == ["numpy", "cupy", "scipy", "Fast.Ops-cu13", "fast-ops-data"]
    assert metadata.dynamic == ["requires-dist"]


def test_entry_points_read_back(described, root, tmp_path):
    distribution = described('scripts = {Run = "a.b:c"}\nentry-points = {"x.y" = {"p q" = "a"}}')
    info = tmp_path / write_dist_info(
        Wheel.of(distribution, root, tags.parse("py3-none-any"), {}), tmp_path
    )
    points = [(p.group, p.name, p.value) for p in PathDistribution(info).entry_points]
    assert points == [("console_scripts", "Run", "a.b:c"), ("x.y", "p q", "a")]


def test_all_problems_come_at_once_with_their_lines(described, lay_out):
    lay_out({"README.md": b"caf\xe9"})
    with pytest.raises(ConfigError) as caught:
        described(
            'dependancies = []\nreadme = "README.md"\nlicense = "BSD-ish"\nkeywords = 3\n'
            'dependencies = ["a b"]\n[project.scripts]\nok = "a:b"\nbad = "a"',
            third=DYNAMIC,
        )
    assert [problem.location.line for problem in caught.value.problems] == [3, 4, 5, 6, 7, 8, 11]
    assert "Did you mean dependencies?" in str(caught.value)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('keywords = ["a\\rRequires-Dist: x"]', "line break"),
        ('authors = [{name = "a\\nRequires-Dist: x"}]', "line break"),
        ('urls = {"a\\nb" = "c"}', "line break"),
        ('urls = {"a, b" = "c"}', "comma"),
        ('scripts = {"a\\u2028b" = "m:f"}', "line break"),
        ('scripts = {a = "m:f\\nb = m:g"}', "line break"),
        ('scripts = {"../a" = "m:f"}', "plain file name"),
        ('scripts = {"[a]" = "m:f"}', "valid name"),
        ('entry-points = {console_scripts = {a = "m:f"}}', "project.scripts"),
        ('entry-points = {"a]" = {a = "m:f"}}', "group name"),
        ('optional-dependencies = {"a b" = []}', "valid extra"),
        ("optional-dependencies = {a_b = [], a-b = []}", "same extra"),
        ('dynamic = ["readme"]', "nothing supplies"),
        (DYNAMIC, "both stated"),
        ('readme = "../README.md"', "outside the project"),
        ('readme = "README.md"', "does not exist"),
        ('license-files = [""]', "cannot be used"),
        ('license-files = ["nothing*"]', "did not match"),
    ],
)
def test_refused(described, lines, cause):
    with pytest.raises(ConfigError, match=cause):
        described(lines)


@pytest.mark.parametrize(
    "value", ["3", '"x y"', "[3]", "[[]]", "{a = 3}", "[{a = 3}]", "{file = 3}"]
)
def test_no_value_of_any_key_gives_a_traceback_or_bad_metadata(described, value):
    from pyproject_metadata.constants import KNOWN_PROJECT_FIELDS

    for key in sorted(KNOWN_PROJECT_FIELDS - {"name", "version"}):
        try:
            assert parsed(described(f"{key} = {value}")).name == "Fast.Ops"
        except ConfigError as error:
            assert key in str(error)


def test_bad_identity_and_unusable_version(described):
    with pytest.raises(ConfigError) as caught:
        described("", Identity("-", "a b", ("x @ file:///a\nb",)), version="2")
    assert len(caught.value.problems) == 4


@pytest.mark.parametrize("gap", ["\\n", "\\r", "\\n\\n", "\\f", " =?utf-8?q?=0A?="])
def test_free_text_adds_no_header(described, gap):
    text = f'"é{gap}Requires-Dist: x"'
    metadata = parsed(described(f"description = {text}\nlicense = {{text = {text}}}"))
    assert metadata.requires_dist is None
    assert "Requires-Dist: x" in metadata.license
