"""After each of 500 random edits, the wheels equal those of clean builds of single cells."""

import os

import pytest
from support.edits import hold_to_clean_builds
from support.inprocess import InProcessProject

SEEDS = os.environ.get("WHEELKILN_TEST_SEEDS", "1 2 3 4 5 6 7 8 9 10").split()
EDITS_FOR_EACH_SEED = 50


@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits(tmp_path, seed):
    project = InProcessProject(tmp_path / "project")
    wheels = hold_to_clean_builds(project, tmp_path, int(seed), EDITS_FOR_EACH_SEED)
    assert len(wheels) > EDITS_FOR_EACH_SEED
