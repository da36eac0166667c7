"""The search for secrets, on popular sdists. test_loading.py has `check` on popular wheels."""

import tarfile

import pytest

from wheelkiln.errors import Located, Location
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.check import check

# Each sdist with its version, and with the one line that allows the keys that it really has.
SDISTS = {
    "aiohttp": ("3.9.5", ["examples/server.key"]),
    "botocore": ("1.35.0", []),
    "cryptography": ("51.0.1", ["tests/hazmat/primitives/", "serialization.rst", "ocsp.rst"]),
    "django": ("5.2", []),
    "flask": ("3.1.3", ["tests/test_apps/.env"]),
    "google-auth": ("2.63.7", ["tests/"]),
    "httpx": ("0.28.1", ["tests/fixtures/.netrc"]),
    "numpy": ("2.4.6", []),
    "pandas": ("3.1.2", []),
    "paramiko": ("5.1.0", ["tests/"]),
    "pip": ("25.0", []),
    "psycopg2": ("2.9.10", []),
    "pydantic": ("2.9.2", []),
    "pyjwt": ("2.9.0", ["tests/"]),
    "pyyaml": ("6.0.5", []),
    "requests": ("2.32.3", ["tests/certs/"]),
    "setuptools": ("75.8.0", []),
    "sqlalchemy": ("2.1.9", []),
    "twine": ("7.0.0", []),
    "urllib3": ("2.8.1", ["dummyserver/certs/"]),
}


def secrets_in(sdist, allowed=()):
    findings = check([Artifact(sdist)], allowed=[Located(item, Location("")) for item in allowed])
    return {finding.member for _path, finding in findings if finding.rule in ("secret", "password")}


def loadable_keys(sdist):
    """Return the members that the package cryptography takes for a private key."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

    keys = set()
    with tarfile.open(sdist) as archive:
        for member in archive:
            content = archive.extractfile(member).read() if member.isfile() else b""
            if b"PRIVATE KEY" not in content:
                continue
            for load in (serialization.load_pem_private_key, serialization.load_ssh_private_key):
                try:
                    load(content, None)
                except (ValueError, TypeError, UnsupportedAlgorithm):
                    continue
                keys.add(member.name.partition("/")[2])
    return keys


@pytest.mark.parametrize("name", SDISTS)
def test_only_real_keys_are_found_and_one_line_allows_them(download, name):
    version, allowed = SDISTS[name]
    sdist = download(name, version, ".tar.gz")
    found = secrets_in(sdist)
    assert found >= loadable_keys(sdist)
    assert bool(found) == bool(allowed)
    assert secrets_in(sdist, allowed) == set()
