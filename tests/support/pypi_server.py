"""A stand-in for PyPI, after warehouse's forklift/legacy.py, oidc/views.py and api/simple.py."""

import base64
import json
import time
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from hashlib import sha256

from packaging.utils import canonicalize_name


def identity_token(seconds: float) -> str:
    claims = json.dumps({"aud": "pypi", "exp": time.time() + seconds}).encode()
    return f"head.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.signature"


class PyPI:
    def __init__(self):
        self.projects, self.quota = {}, 10 << 30
        self.of_others, self.contents = set(), {}  # projects with another owner; files by name
        self.pending_publisher, self._exchanged, self._expires = None, set(), 0

    def add(self, name, *, size=1, days_ago=0, digest="0" * 64):
        project, version = name.removesuffix(".tar.gz").split("-")[:2]
        uploaded = datetime.now(UTC) - timedelta(days=days_ago)
        file = {"version": version, "size": size, "uploaded": uploaded, "digest": digest}
        self.projects.setdefault(canonicalize_name(project), {})[name] = file

    def files(self):
        return sorted(name for files in self.projects.values() for name in files)

    def __call__(self, _method, path, headers, body):
        if path == "/_/oidc/audience":
            return _json(200, {"audience": "pypi"})
        if path == "/_/oidc/mint-token":
            return self._mint(json.loads(body)["token"])
        if path == "/legacy/":
            return self._upload(headers, body)
        if path.startswith("/packages/"):
            return 200, {}, self.contents[path.removeprefix("/packages/")]
        return self._page(path.split("/")[2])

    def _page(self, project):
        if project not in self.projects:
            return 404, {}, b"404 Not Found"
        files = [
            {
                "filename": name,
                "url": f"/packages/{name}",
                "hashes": {"sha256": file["digest"]},
                "size": file["size"],
                "upload-time": file["uploaded"].isoformat().replace("+00:00", "Z"),
            }
            for name, file in self.projects[project].items()
        ]
        page = {"meta": {"api-version": "1.1"}, "name": project, "files": files}
        return _json(200, page, "application/vnd.pypi.simple.v1+json")

    def _mint(self, token):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        if claims["exp"] + 30 < time.time() or token in self._exchanged:
            return _json(422, {"errors": [{"code": "invalid-token", "description": "used or old"}]})
        self._exchanged.add(token)
        if self.pending_publisher:
            self.projects.setdefault(self.pending_publisher, {})
        self._expires = int(time.time()) + 900
        return _json(200, {"success": True, "token": "pypi-minted", "expires": self._expires})

    def _upload(self, headers, body):
        form = message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body)
        (part,) = (part for part in form.get_payload() if part.get_filename())
        name, content = part.get_filename(), part.get_payload(decode=True)
        project, version = name.removesuffix(".tar.gz").split("-")[:2]
        held = self.projects.get(canonicalize_name(project))
        if canonicalize_name(project) in self.of_others:  # This comes before all other checks.
            return 403, {}, f"The user isn't allowed to upload to project {project!r}.".encode()
        is_minted = base64.b64decode(headers["Authorization"].split()[1]).endswith(b"pypi-minted")
        files, closing = (held or {}).values(), datetime.now(UTC) - timedelta(days=14)
        faults = {
            "The token has expired.": is_minted and time.time() > self._expires,
            "Non-user identities cannot create new projects.": is_minted and held is None,
            "Local versions are not allowed.": "+" in version,
            "Project size too large.": len(content) + sum(f["size"] for f in files) > self.quota,
            "The release is older than 14 days.": any(
                f["version"] == version and f["uploaded"] < closing for f in files
            ),
        }
        if fault := next(filter(faults.get, faults), None):
            return 400, {}, fault.encode()
        self.contents[name] = content
        self.add(name, size=len(content), digest=sha256(content).hexdigest())
        return 200, {}, b""


def _json(status, content, kind="application/json"):
    return status, {"Content-Type": kind}, json.dumps(content).encode()
