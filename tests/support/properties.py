"""Settings for property tests, which give the same examples in every run."""

from hypothesis import settings

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
