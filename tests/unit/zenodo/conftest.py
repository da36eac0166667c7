from functools import partial

import pytest


@pytest.fixture
def zenodo(project):
    """Runs `wheelkiln zenodo ...`, and holds it to an exit status."""
    return partial(project.run, "zenodo")
