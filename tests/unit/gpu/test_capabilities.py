"""The spellings of compute capabilities."""

from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded

from wheelkiln.gpu.nvidia import capabilities

CODES = st.builds(capabilities.Code, st.integers(100, 129), st.sampled_from("af "), st.booleans())


@seeded
@given(st.sets(CODES.map(lambda code: code._replace(suffix=code.suffix.strip()))))
def test_spelling_capabilities_and_reading_them_back_loses_nothing(codes):
    assert set(capabilities.parse(capabilities.spell(codes))) == codes
