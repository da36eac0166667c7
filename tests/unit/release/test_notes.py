"""Release notes from a changelog."""

import pytest

from wheelkiln.errors import ConfigError
from wheelkiln.release.notes import release_notes


@pytest.mark.parametrize(
    "text",
    [
        "# Release 1.0\n\nText.\n\n# Release 0.9\n",
        "\ufeffv1.0\r\n====\r\nText.\r\n\r\n0.9\r\n===\r\n",
        "```\n# 1.0\n```\n## 1.0rc1\nNo.\n## 1.0 (today)\nText.",
    ],
)
def test_notes_come_from_the_usual_headings(tmp_path, text):
    (tmp_path / "RELEASE.md").write_bytes(text.encode())
    assert release_notes(tmp_path, None, "1.0") == "Text."


def notes_of(tmp_path, text, version="1.0"):
    (tmp_path / "CHANGELOG.md").write_bytes(text.encode())
    return release_notes(tmp_path, None, version)


@pytest.mark.parametrize(
    ("title", "version"),
    [
        ("1.0.0", "1.0"),
        ("v1", "1.0"),
        ("[1.0](https://example.org/0.9...1.0) - 2026-01-02", "1.0.0"),
        ("2026-01-02: 1.0", "1.0"),
        ("02.01.2026 - Version 1.0", "1.0"),
        ("May 1, 2026: 1.0", "1.0"),
        ("What's new in **1.0**", "1.0"),
        ("Demo 1.0 with a name", "1.0"),
        ("demo-1.0", "1.0"),
        ("1.0.0-rc.1", "1.0rc1"),
        ("1.0 beta 2", "1.0b2"),
        ("24", "24"),
        ("2026.1.2", "2026.1.2"),
    ],
)
def test_headings_compare_as_versions(tmp_path, title, version):
    text = f"# Changes\n## 3.0 (replaces {version})\nNo.\n## {title}\nRight.\n## 0.9\nOld.\n"
    assert notes_of(tmp_path, text, version) == "Right."


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("## Unreleased\n### Support for Foo 1.0\n- later\n## 1.0\n- right\n", "- right"),
        ("## 2.0\n### 1.0 compatibility\n- later\n## 1.0\n- right\n", "- right"),
        ("## Foo 1.0\n- other\n## 1.0\n- right\n", "- right"),
        ("# 1.0\n- right\n\n## 0.9.1\n- old\n", "- right"),
        ("# Demo 1.0\n- right\n\n## Demo 0.9.1\n- old\n", "- right"),
        ("### 1.0\n\n### Fixes\n- right\n\n## 0.9\n- old\n", "### Fixes\n- right"),
        ("## 1.0\n- one\n- two\n---\n## 0.9\n- old\n", "- one\n- two"),
        ("## 1.0\n### Python 3.12\n- right\n## Licence\nMIT\n", "### Python 3.12\n- right"),
        ("## 1.0\n### 1. Fixes\n- right\n## 0.9\n", "### 1. Fixes\n- right"),
        ("## 1.0\n````\n```\n# 0.9\n````\n## 0.9\n", "````\n```\n# 0.9\n````"),
        ("1.0\n---\nRight.\n0.9\n---\nOld.\n", "Right."),
        ("## 1.0\n## 0.9\nOld.\n", ""),
    ],
)
def test_the_notes_are_that_releases_alone(tmp_path, text, notes):
    assert notes_of(tmp_path, text) == notes


@pytest.mark.parametrize(
    "text",
    [
        "## Unreleased\n### Support for Foo 1.0\n- later\n",
        "## 1.0.1\n## 11.0\n## 1.0rc1\n## 1.0 beta 2\n## Step 1\n",
    ],
)
def test_another_mention_of_the_number_is_no_release(tmp_path, text):
    with pytest.raises(ConfigError, match="has no heading with"):
        notes_of(tmp_path, text)
