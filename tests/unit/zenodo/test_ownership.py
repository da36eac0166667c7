"""Whether a published record is this project's."""

import pytest

from wheelkiln.zenodo.ownership import find_other_project


def record(title, *file_names):
    files = {"entries": {name: {} for name in file_names}}
    return {"is_published": True, "metadata": {"title": title}, "files": files}


@pytest.mark.parametrize(
    ("versions", "other"),
    [
        ([record("An old title", "fast_ops-0.9.tar.gz")], None),
        ([record("A paper", "paper.pdf"), record("Old", "fast_ops-0.9-py3-none-any.whl")], None),
        ([record("Operators that are fast", "source.zip")], None),
        ([record("Fast-Ops: an old subtitle", "source.zip")], None),
        ([record("me/fast.ops: v0.9", "me/fast.ops-v0.9.zip")], None),
        ([record("From CITATION.cff", "me/fast-ops-0.9.zip")], None),
        ([record("Operators that are fast", "other-0.9.tar.gz")], "other"),
        ([record("fast-ops", "fast_ops_extras-0.9.tar.gz")], "fast-ops-extras"),
        ([record("me/fast-ops-2: v1.0", "me/fast-ops-2-v1.0.zip")], "me/fast-ops-2: v1.0"),
        ([record("Data measured with fast-ops", "data.csv")], "Data measured with fast-ops"),
    ],
)
def test_files_decide_and_else_titles_and_repositories(versions, other):
    assert find_other_project(versions, ["fast-ops"], "Operators that are fast") == other
