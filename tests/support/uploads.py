"""Fixtures for uploads: a real index and the Zenodo stand-in, both on loopback."""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from id._internal.oidc.ambient import detect_gitlab
from requests.adapters import HTTPAdapter

from support.pypi_server import PyPI
from support.servers import Front, pypiserver
from support.zenodo_server import TOKEN, Zenodo


@pytest.fixture
def credentials(monkeypatch, tmp_path):
    """Only these, whatever the machine has. The default index is a closed port on loopback."""
    for name in [name for name in os.environ if name.startswith(("TWINE_", "GITHUB_", "GITLAB_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TWINE_USERNAME", "uploader")
    monkeypatch.setenv("TWINE_PASSWORD", "secret-index-password")
    monkeypatch.setenv("TWINE_REPOSITORY_URL", "http://127.0.0.1:9/")
    monkeypatch.setenv("ZENODO_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="session")
def real_index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("index")
    with pypiserver(directory) as forward:
        yield directory, forward


@pytest.fixture
def index(real_index, credentials):
    directory, forward = real_index
    shutil.rmtree(directory)
    directory.mkdir()
    with Front(forward) as front:
        front.directory = directory
        front.files = lambda: sorted(path.name for path in directory.iterdir())
        yield front


@pytest.fixture
def pypi(credentials, monkeypatch, tmp_path):
    """For commands in this process: whatever they send to another machine goes to the stand-in."""
    send = HTTPAdapter.send

    def send_to_loopback(adapter, request, **options):
        local = request.copy()
        if (parts := urlsplit(request.url)).hostname != "127.0.0.1":
            local.url = front.url + parts.path.lstrip("/")
        answer = send(adapter, local, **options | {"proxies": {}})
        answer.url, answer.request = request.url, request
        return answer

    monkeypatch.setattr(HTTPAdapter, "send", send_to_loopback)
    # twine would also ask this machine's keyring, and a cloud's metadata server.
    monkeypatch.setattr("twine.auth.keyring", None)
    monkeypatch.setattr("twine.auth.detect_credential", detect_gitlab)
    monkeypatch.setattr("twine.utils.DEFAULT_CONFIG_FILE", str(tmp_path / ".pypirc"))
    monkeypatch.delenv("TWINE_REPOSITORY_URL")
    with Front(PyPI()) as front:
        yield front


@pytest.fixture
def zenodo(credentials):
    with Front(Zenodo()) as front:
        yield front
