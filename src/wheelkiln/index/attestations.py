"""PEP 740 attestations, which lie beside their file as FILE.KIND.attestation."""

import base64
import glob
import json
from contextlib import suppress
from pathlib import Path

from wheelkiln.errors import WheelkilnError
from wheelkiln.files import sha256_of


def pattern(file: Path) -> str:
    return f"{glob.escape(file.name)}.*.attestation"


def beside(file: Path) -> list[Path]:
    """PyPI would refuse the file for one that is left from another build."""
    found = sorted(file.parent.glob(pattern(file)))
    for attestation in found:
        if (digest := _attested_digest(attestation)) and digest != sha256_of(file):
            message = f"{attestation} is about other bytes than those of {file.name}."
            raise WheelkilnError(message, "Sign the file again, or remove the attestation.")
    return found


def _attested_digest(attestation: Path) -> str:
    """The index judges everything else about it."""
    with suppress(ValueError, LookupError, TypeError):
        statement = json.loads(attestation.read_bytes())["envelope"]["statement"]
        return str(json.loads(base64.b64decode(statement))["subject"][0]["digest"]["sha256"])
    return ""
