import pytest

from wheelkiln.release import releasing


@pytest.fixture
def unverified(monkeypatch):
    """For tests of where files go. An environment for each wheel would double their time."""
    monkeypatch.setattr(releasing, "verify", lambda _wheel, _allowances: [])
