"""Release notes from a changelog."""

import pytest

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
