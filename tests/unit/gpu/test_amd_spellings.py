import pytest

from wheelkiln.errors import ConfigError
from wheelkiln.gpu.amd.spellings import canonical


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("GFX1100, gfx90A;gfx942 gfx942", "gfx90a gfx942 gfx1100"),
        ("gfx1100,gfx11-generic,gfx9-4-generic", "gfx9-4-generic gfx11-generic gfx1100"),
        ("gfx942:XNACK-:sramecc+", "gfx942:sramecc+:xnack-"),
        ("gfx90a:xnack-;gfx90a:xnack+;", "gfx90a:xnack+ gfx90a:xnack-"),
    ],
)
def test_targets_as_people_type_them(typed, meant):
    assert canonical([typed]) == tuple(meant.split())


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("sm_80", "belong in cuda.capabilities"),
        ("MI300", "Did you mean gfx942?"),
        ("90a", "Did you mean gfx90a?"),
        ("native", "rocminfo"),
        ("gfx90a:xnack", "with + or -"),
        ("gfx90a:xnack+:xnack-", "each once"),
        ("gfx90a,gfx90a:xnack+", "gfx90a and gfx90a:xnack+ cannot be in one binary"),
    ],
)
def test_what_is_no_list_of_targets(typed, said):
    with pytest.raises(ConfigError) as caught:
        canonical([typed])
    assert said in str(caught.value)
