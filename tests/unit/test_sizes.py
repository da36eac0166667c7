"""Sizes with units."""

from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded

from wheelkiln.sizes import parse_size


@seeded
@given(
    st.integers(0, 10**9), st.sampled_from([("c", 1), ("k", 1024), (" MiB", 2**20), ("GB", 10**9)])
)
def test_sizes_scale_by_their_unit(number, unit):
    assert parse_size(f"{number}{unit[0]}") == number * unit[1]
