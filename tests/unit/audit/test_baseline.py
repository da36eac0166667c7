"""`size` against an earlier wheel."""

import os

from support.reports import report
from support.wheels import make_wheel


def test_a_baseline_shows_what_grew_and_can_fail(project, tmp_path):
    old = make_wheel(tmp_path / "old", {"data": os.urandom(10_000)})
    new = make_wheel(tmp_path / "new", {"data": os.urandom(10_000), "more": os.urandom(2_000)})

    assert next(iter(report(project, new, "--baseline", old)["growth"]["files"])) == "more"
    assert "+2,0" in project.run("size", new, "--baseline", old, "--max-growth=3k").stdout
    assert (
        "grew by" in project.run("size", new, "--baseline", old, "--max-growth=5%", status=1).stderr
    )
