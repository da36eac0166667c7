"""`check` has no objection to wheels that are on PyPI."""

import sys

from support.commands import run


def test_wheels_that_pypi_accepted_pass(rules, tmp_path):
    wanted = ("requests", "PyYAML", "markupsafe", "cffi", "jinja2", "zope.interface", "six")
    run(sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", tmp_path, *wanted)
    assert len(list(tmp_path.glob("*.whl"))) == len(wanted)
    assert rules(tmp_path) == set()
