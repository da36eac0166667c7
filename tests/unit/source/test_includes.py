"""An sdist has the files that its sources include."""

import pytest
from support.repositories import PURE, built, commit

CONFIG = "extensions: {demo._c: {sources: ['csrc/m.*'], include_dirs: [.]}}"
OUTSIDE = '#include "../../common/x.h"'


def sources(project, files):
    project.write({**PURE, "wheelkiln.yaml": CONFIG, "../common/x.h": "", **files})
    return project


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"csrc/m.c": f"/* a\n b */\n{OUTSIDE}"}, "csrc/m.c:3"),
        ({"csrc/m.c": "#include <../common/x.h>"}, "csrc/m.c:1"),
        (
            {"csrc/m.c": '#include "a.h"', "csrc/a.h": f"#ifndef A\n#define A\n{OUTSIDE}\n#endif"},
            "csrc/a.h:3",
        ),
        ({"csrc/m.S": '.incbin "../common/x.h"'}, "csrc/m.S:1"),
        ({"csrc/m.pyx": 'cdef extern from "../../common/x.h":\n  pass'}, "csrc/m.pyx:1"),
    ],
)
def test_a_header_outside_the_project_is_named(project, files, place):
    said = sources(project, files).run("sdist", status=2).stderr
    assert f"{place}: this includes ../common/x.h" in said and "copy it in" in said


def test_a_comment_counts_for_nothing_and_a_condition_gives_a_warning(project):
    sources(project, {"csrc/m.c": f"// {OUTSIDE}\n/*\n{OUTSIDE}\n*/\n#ifdef M\n{OUTSIDE}\n#endif"})
    said = built(project, "sdist")[1]
    assert "warning: csrc/m.c:6:" in said and said.count("x.h") == 1


def test_a_header_that_git_ignores_is_named(project):
    sources(project, {"csrc/m.c": '#include "key.h"', "csrc/key.h": "", ".gitignore": "key.h"})
    commit(project.root)
    way_out = project.run("sdist", status=2).stderr.split("`")[1]
    project.write({"wheelkiln.yaml": f"{CONFIG}\n{way_out}"})
    assert "csrc/key.h" in built(project, "sdist")[0]
