"""What is wrong in a catalog.json is named, and the front page's commands are safe to paste."""

import json
import re
import shlex
from html import unescape

import pytest
from support.wheels import make_wheel

from wheelkiln.files import sha256_of
from wheelkiln.pipeline.record import BuildRecord


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("url", 7),
        ("url", None),
        ("url", "https://me:secret@example.org/"),
        ("url", "example.org"),
        ("version", "one"),
        ("version", "1.0+../up"),
        ("project", "../up"),
        ("base_url", "javascript:0"),
    ],
)
def test_a_malformed_value_is_named(project, tmp_path, key, value):
    command = ("index", make_wheel(tmp_path), "-o", "site")
    project.run(*command)
    path = project.root / "site/catalog.json"
    stored = json.loads(path.read_bytes())
    (stored if key == "url" else stored["files"][0])[key] = value
    path.write_text(json.dumps(stored))
    said = project.run(*command, status=2).stderr
    assert "catalog.json: " in said and f" {key} " in said and "secret" not in said


def command_of(project, wheel, *options):
    project.run("index", wheel, "-o", "site", *options)
    page = (project.root / "site/index.html").read_text()
    (command,) = re.findall("<code>(pip [^<]*)", page)
    return unescape(command)


def test_a_shell_finds_nothing_to_act_on_in_a_url(project, tmp_path):
    wheel = make_wheel(tmp_path)
    command = command_of(project, wheel, "--base-url=https://example.org/$(a);'b'&c%20d")
    url = f"https://example.org/%24%28a%29%3B%27b%27%26c%20d/{wheel.name}"
    assert command == f"pip install {url}#sha256={sha256_of(wheel)}"


@pytest.mark.parametrize(
    ("index", "shown"),
    [
        ("https://example.org/whl/cu{cuda}", ["https://example.org/whl/cu130"]),
        ("https://me:***@example.org/whl/cu130", []),
        ("https://example.org/a-token/whl/cu130", []),
        (None, []),
    ],
)
def test_only_a_torch_index_without_secrets_is_shown(project, tmp_path, index, shown):
    wheel = make_wheel(tmp_path, name="demo-1.0+cu130torch2.9-py3-none-any.whl")
    settings = {"torch.version": "2.9", "torch.index": index}
    BuildRecord("cuda", "", sha256_of(wheel), settings, {}).write(wheel)
    words = shlex.split(command_of(project, wheel))
    assert (words[3], words[5:]) == ("torch==2.9.*", shown)
