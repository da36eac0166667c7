"""Fixtures for uploads: a real index and the Zenodo stand-in, both on loopback."""

import os
import shutil

import pytest

from support.servers import Front, pypiserver
from support.zenodo_server import TOKEN, Zenodo


@pytest.fixture
def credentials(monkeypatch, tmp_path):
    """Only these, whatever the machine has. The default index is a closed port on loopback."""
    for name in [name for name in os.environ if name.startswith(("TWINE_", "GITHUB_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TWINE_USERNAME", "uploader")
    monkeypatch.setenv("TWINE_PASSWORD", "secret-index-password")
    monkeypatch.setenv("TWINE_REPOSITORY_URL", "http://127.0.0.1:9/")
    monkeypatch.setenv("ZENODO_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="session")
def real_index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    with pypiserver(folder) as forward:
        yield folder, forward


@pytest.fixture
def index(real_index, credentials):
    folder, forward = real_index
    shutil.rmtree(folder)
    folder.mkdir()
    with Front(forward) as front:
        front.folder = folder
        front.files = lambda: sorted(path.name for path in folder.iterdir())
        yield front


@pytest.fixture
def zenodo(credentials):
    with Front(Zenodo()) as front:
        yield front
