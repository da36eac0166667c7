"""A stand-in for Zenodo's records API. test_stand_in.py holds it to the real one's answers.

What was not recorded follows the schemas and services of invenio-rdm-records 36.
"""

import json
import re
from hashlib import md5
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "secret-zenodo-token"
QUOTA = 1 << 20
MISSING = "Missing data for required field."
KNOWN_KEYS = {
    *("title", "description", "version", "publication_date", "publisher", "resource_type"),
    *("creators", "contributors", "rights", "subjects", "languages", "references", "dates"),
    *("additional_descriptions", "related_identifiers", "identifiers", "locations", "funding"),
    *("additional_titles", "sizes", "formats", "copyright"),
}
FUNDERS = {"00k4n6c32": "10.13039/501100000780", "021nxhr62": "10.13039/100000001"}
AWARDS = ("00k4n6c32::777541", "021nxhr62::AB/12")
COMMUNITIES = {name: f"uuid-of-{name}" for name in ("gpu", "physics", "closed")}
CUSTOM_FIELDS = ("code:codeRepository", "code:programmingLanguage", "journal:journal")


class Refusal(Exception):
    def __init__(self, status, message, errors=()):
        self.status = status
        self.body = {"status": status, "message": message} | ({"errors": errors} if errors else {})


def invalid(*errors):
    return Refusal(400, "A validation error occurred.", list(errors))


def fault(field, message):
    return {"field": field, "messages": [message]}


class Zenodo:
    """Called with a request, it gives the status, the headers and the body."""

    def __init__(self):
        self.records = {}
        self.inclusion_requests = []
        self.missing_terms = set()  # those of Zenodo's vocabularies that this server lacks
        self._numbers = iter(range(100, 10_000))

    def published(self):
        return [record for record in self.records.values() if record["is_published"]]

    def archive_from_github(self, title, tag):
        """What the GitHub integration makes of a release."""
        record = self._add(str(next(self._numbers)), {"title": title, "version": tag})
        key = f"me/demo-{tag}.zip"
        record["files"][key] = {"key": key, "status": "completed", "checksum": "md5:0"}
        doi = {"identifier": f"10.5281/zenodo.{record['id']}"}
        record |= {"is_published": True, "pids": {"doi": doi}}
        return record

    def __call__(self, method, url, headers, body):
        parts = urlsplit(url)
        self._query = {key: values[0] for key, values in parse_qs(parts.query).items()}
        self._content_type = headers.get("Content-Type")
        try:
            if headers.get("Authorization") != f"Bearer {TOKEN}":
                raise Refusal(403, "Permission denied.")
            status, answer = self._route(method, parts.path.removeprefix("/api"), body)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body
        if status in (301, 302):
            return status, {"Location": f"/api/records/{answer}"}, b""
        if "inveniordm" not in headers.get("Accept", "") and status == 200:
            answer = {"id": int(answer["id"]), "state": "unsubmitted", "files": []}
        return status, {}, b"" if status == 204 else json.dumps(answer).encode()

    def _route(self, method, path, body):
        draft, file = r"/records/(\d+)/draft", r"/records/(\d+)/draft/files/([^/]+)"
        routes = {
            "POST /records": lambda: self._create(json.loads(body)),
            "GET /user/records": lambda: self._search(list(self.records.values())),
            "GET /funders": self._funders,
            "GET /awards": lambda: self._terms({("id", id): id for id in AWARDS}),
            "GET /vocabularies/([^/]+)/([^/]+)": self._term,
            "GET /communities/([^/]+)": self._community,
            r"POST /records/(\d+)/communities": lambda id: self._include(id, json.loads(body)),
            r"GET /records/(\d+)": self._read,
            r"GET /records/(\d+)/versions/latest": lambda id: (301, self._family(id)[-1]["id"]),
            r"GET /records/(\d+)/versions": lambda id: self._search(self._family(id)),
            r"POST /records/(\d+)/versions": self._new_version,
            f"GET {draft}": lambda id: (200, self._shown(self._draft(id))),
            f"PUT {draft}": lambda id: (200, self._update(self._draft(id), json.loads(body), True)),
            f"DELETE {draft}": lambda id: (204, self.records.pop(self._draft(id)["id"])),
            f"POST {draft}/pids/doi": self._reserve,
            f"POST {draft}/actions/publish": self._publish,
            f"POST {draft}/actions/files-import": self._import,
            f"GET {draft}/files": lambda id: (200, self._listed(id)),
            f"POST {draft}/files": lambda id: self._start(id, json.loads(body)),
            f"PUT {file}/content": lambda id, key: self._write(id, key, body),
            f"POST {file}/commit": self._commit,
            f"DELETE {file}": lambda id, key: (204, self._draft(id)["files"].pop(key)),
        }
        for pattern, handle in routes.items():
            if match := re.fullmatch(pattern, f"{method} {path}"):
                return handle(*map(unquote, match.groups()))
        raise Refusal(404, "Not found.")

    def _draft(self, id):
        if self.records.get(id, {"is_published": True})["is_published"]:
            raise Refusal(404, "Not found.")
        return self.records[id]

    def _family(self, id):
        concept = self.records[id]["parent"]["id"] if id in self.records else id
        if not (found := [r for r in self.published() if r["parent"]["id"] == concept]):
            raise Refusal(404, "Not found.")
        return found

    def _shown(self, record):
        entries = {key: self._entry(file) for key, file in record["files"].items()}
        files = {"enabled": True, "entries": entries, "count": len(entries)}
        shown = {key: value for key, value in record.items() if key != "file_options"}
        return shown | {
            "files": record.get("file_options", {}) | files,
            "metadata": _spelled_out(record["metadata"]),
        }

    def _funders(self):
        by_doi = {("identifiers.identifier", doi): id for id, doi in FUNDERS.items()}
        return self._terms(by_doi | {("id", id): id for id in FUNDERS})

    def _terms(self, index):
        field, _, phrase = self._query["q"].partition(":")
        hits = [{"id": id} for key, id in index.items() if key == (field, json.loads(phrase))]
        return 200, {"hits": {"hits": hits, "total": len(hits)}}

    def _term(self, _vocabulary, id):
        if id in self.missing_terms:
            raise Refusal(404, "The persistent identifier does not exist.")
        return 200, {"id": id}

    def _community(self, name):
        if name not in COMMUNITIES:
            raise Refusal(404, "The persistent identifier does not exist.")
        return 200, {"id": COMMUNITIES[name], "slug": name}

    def _include(self, id, body):
        joined = self._read(id)[1]["parent"].get("communities", {}).get("ids", ())
        answer = {}
        for key in (community["id"] for community in body["communities"]):
            refusals = {
                "Community not found.": key not in COMMUNITIES.values(),
                "Submission is only allowed to members.": key == COMMUNITIES["closed"],
                "The record is already included in this community.": key in joined,
                "There is already an open inclusion request for this community.": (id, key)
                in self.inclusion_requests,
            }
            if message := next(filter(refusals.get, refusals), None):
                answer.setdefault("errors", []).append({"community_id": key, "message": message})
            else:
                self.inclusion_requests.append((id, key))
                answer.setdefault("processed", []).append({"community_id": key})
        return 200 if "processed" in answer else 400, answer

    def _entry(self, file):
        return {key: value for key, value in file.items() if key != "content"}

    def _listed(self, id):
        return {"entries": [self._entry(file) for file in self._draft(id)["files"].values()]}

    def _search(self, records):
        size, page = int(self._query.get("size", 10)), int(self._query.get("page", 1))
        hits = [self._shown(record) for record in records[::-1][size * (page - 1) : size * page]]
        return 200, {"hits": {"hits": hits, "total": len(records)}}

    def _read(self, id):
        if id not in self.records:
            return 302, self._family(id)[-1]["id"]
        if not self.records[id]["is_published"]:
            raise Refusal(404, "The persistent identifier is not registered.")
        return 200, self._shown(self.records[id])

    def _add(self, concept, metadata):
        id = str(next(self._numbers))
        self.records[id] = {"id": id, "parent": {"id": concept}, "is_published": False}
        self.records[id] |= {"pids": {}, "metadata": metadata, "files": {}}
        return self.records[id]

    def _create(self, body):
        _refuse_unknown_terms(body)
        return 201, self._update(self._add(str(next(self._numbers)), {}), body, False)

    def _update(self, record, body, wants_files):
        _refuse_unknown_terms(body)
        record["metadata"], errors = _validated(body["metadata"])
        custom = body.get("custom_fields", {})
        record["custom_fields"] = {key: custom[key] for key in CUSTOM_FIELDS if key in custom}
        errors += [
            fault(f"custom_fields.{k}", "Unknown field.") for k in custom if k not in CUSTOM_FIELDS
        ]
        record["file_options"] = body.get("files", {})
        if "access" in body:
            record["access"] = body["access"]
        if wants_files and not record["files"]:
            errors.append(fault("files.enabled", "Missing uploaded files."))
        return self._shown(record) | ({"errors": errors} if errors else {})

    def _new_version(self, id):
        if id not in self.records:
            raise Refusal(404, "Not found.")
        latest = self._family(id)[-1]
        drafts = [
            r
            for r in self.records.values()
            if r["parent"] == latest["parent"] and not r["is_published"]
        ]
        kept = {key: value for key, value in latest["metadata"].items() if key != "version"}
        if drafts:
            return 201, self._shown(drafts[0])
        kept.pop("publication_date", None)
        draft = self._add(latest["parent"]["id"], kept)
        draft |= {
            key: latest[key] for key in ("parent", "custom_fields", "access") if key in latest
        }
        return 201, self._shown(draft)

    def _reserve(self, id):
        if self._draft(id)["pids"]:
            raise invalid(fault("pids.doi", "A PID already exists for type doi"))
        self._draft(id)["pids"] = {"doi": {"identifier": f"10.5281/zenodo.{id}"}}
        return 201, self._shown(self._draft(id))

    def _publish(self, id):
        record = self._draft(id)
        if errors := _validated(record["metadata"])[1]:
            raise invalid(*errors)
        if not record["files"]:
            raise invalid(fault("files.enabled", "Missing uploaded files."))
        if any(file["status"] == "pending" for file in record["files"].values()):
            raise invalid(fault("files", "One or more files have not completed their transfer."))
        record |= {"is_published": True, "pids": {"doi": {"identifier": f"10.5281/zenodo.{id}"}}}
        return 202, self._shown(record)

    def _import(self, id):
        self._draft(id)["files"] = dict(self._family(id)[-1]["files"])
        return 201, self._listed(id)

    def _start(self, id, entries):
        files = self._draft(id)["files"]
        if len(files) + len(entries) > 100 or any(entry["key"] in files for entry in entries):
            raise Refusal(400, "Too many files, or a key that exists.")
        files |= {entry["key"]: entry | {"status": "pending"} for entry in entries}
        return 201, self._listed(id)

    def _write(self, id, key, content):
        files = self._draft(id)["files"]
        if self._content_type != "application/octet-stream":
            raise Refusal(415, "Invalid 'Content-Type' header.")
        if len(content) > QUOTA:
            raise Refusal(400, "Bucket quota exceeded.")
        if files[key]["status"] == "completed":
            return 200, self._entry(files.pop(key)) | {"errors": ["File upload transfer failed."]}
        files[key]["content"] = content
        return 200, self._entry(files[key])

    def _commit(self, id, key):
        file = self._draft(id)["files"][key]
        if "content" not in file:
            raise Refusal(500, "The server encountered an internal error.")
        if not file["content"]:
            raise Refusal(400, "Empty files are not accepted.")
        file |= {"status": "completed", "checksum": f"md5:{md5(file['content']).hexdigest()}"}
        return 200, self._entry(file)


def _refuse_unknown_terms(body):
    for right in body["metadata"].get("rights", ()):
        if "id" in right and right["id"] != right["id"].lower():
            raise Refusal(400, f"Invalid value {right['id']}.")
    for grant in body["metadata"].get("funding", ()):
        for term, known in ((grant["funder"], FUNDERS), (grant.get("award", {}), AWARDS)):
            if "id" in term and term["id"] not in known:
                raise Refusal(400, f"Invalid value {term['id']}.")


def _spelled_out(value, key=""):
    """A vocabulary's term is read with its name, and a licence with more."""
    if isinstance(value, list):
        return [_spelled_out(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    if "id" not in value:
        return {name: _spelled_out(item, name) for name, item in value.items()}
    title = {"title": {"en": value["id"].title()}}
    details = {
        "rights": title | {"icon": "icon", "props": {"scheme": "spdx"}},
        "funder": {"name": "Funder"},
        "affiliations": {"name": "Place", "identifiers": [{"scheme": "ror", "identifier": "0"}]},
        "award": title | {"number": value["id"].partition("::")[2]},
    }
    return value | details.get(key, title)


def _validated(metadata):
    """What is stored, and the faults. An invalid field is dropped, and the request succeeds."""
    faults = {key: "Unknown field." for key in metadata if key not in KNOWN_KEYS}
    faults |= {
        key: MISSING for key in ("resource_type", "creators", "title") if key not in metadata
    }
    faults |= {k: "Too short." for k in ("title", "description") if len(metadata.get(k, "...")) < 3}
    for right in metadata.get("rights", ()):
        if len(right) > 1 if "id" in right else "title" not in right:
            faults["rights"] = "Only an existing id or free text is accepted, but not both."
    for creator in metadata.get("creators", ()):
        if any("identifiers" in place for place in creator.get("affiliations", ())):
            faults["creators"] = "Unknown field."
        identifiers = creator.get("person_or_org", {}).get("identifiers", ())
        if "person_or_org" not in creator or not all(
            _is_orcid(i["identifier"]) for i in identifiers
        ):
            faults["creators"] = "Invalid creator."
    kept = {key: value for key, value in metadata.items() if key not in faults}
    return kept, [fault(f"metadata.{key}", message) for key, message in faults.items()]


def _is_orcid(text):
    *digits, check = text.rpartition("/")[2].replace("-", "")
    total = 0
    for digit in digits:
        total = (total + int(digit)) * 2
    return "0123456789X"[(12 - total % 11) % 11] == check
