"""Recognises files of credentials by their names."""

import fnmatch
import re

# Tools keep credentials under these names, and a project has no other use for them.
_CREDENTIAL_NAMES = frozenset(
    {
        ".aws",
        ".env",
        ".envrc",
        ".git-credentials",
        ".gnupg",
        ".netrc",
        ".npmrc",
        ".pgpass",
        ".pypirc",
        ".ssh",
        "id_dsa",
        "id_ecdsa",
        "id_ed25519",
        "id_rsa",
    }
)
# These two are often just settings, so in a finished archive their content decides.
SETTINGS_NAMES = (".envrc", ".npmrc")
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")
# Files like these usually hold secrets too, though a project may have its reasons to ship one.
_SUSPICIOUS_NAMES = (
    "*.env",
    "credentials.json",
    "client_secret*.json",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    ".*_history",  # of a shell or an interpreter
    ".htpasswd",
    "_netrc",
    # These are stores of private keys that have no header in plain text.
    "*.jks",
    "*.keystore",
    "*.p12",
    "*.pfx",
    "*.ppk",
)
_SUSPICIOUS_NAME = re.compile("|".join(map(fnmatch.translate, _SUSPICIOUS_NAMES)))
_TEMPLATE_NAMES = ("example.env", "sample.env", "template.env")


def is_credential_name(name: str) -> bool:
    """Return whether a file or directory of this name is where a tool keeps credentials.

    That is true of .env.local, and not of .env.example.
    """
    if name in _CREDENTIAL_NAMES:
        return True
    return name.startswith(".env.") and not name.endswith(_TEMPLATE_SUFFIXES)


def is_suspicious_name(name: str) -> bool:
    """Return whether a file of this name, such as prod.env, is likely to hold a secret."""
    lower_case = name.lower()
    if lower_case.endswith(_TEMPLATE_NAMES):
        return False
    return bool(_SUSPICIOUS_NAME.match(lower_case))


def is_secret_by_name(path: str) -> bool:
    """Return whether the path of an archive's member is enough to take it for a secret."""
    *directories, name = path.split("/")
    if name in SETTINGS_NAMES:
        return False
    return is_suspicious_name(name) or any(map(is_credential_name, (*directories, name)))
