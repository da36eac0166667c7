"""The stand-in answers the recorded requests as the real server did, traps included."""

import json
import re
from pathlib import Path

from support.zenodo_server import QUOTA, TOKEN, Zenodo

RECORDED = Path(__file__).with_name("server-exchanges.jsonl").read_text().splitlines()
# The recording leaves out what was uploaded, and shortens long lists.
UPLOADS = {"put again": b"abcd", "/empty/": b"", "/big/": bytes(QUOTA + 1)}


def essentials(body):
    """What a client acts on."""
    if not isinstance(body, dict) or "location" in body:
        return None
    faults = {
        e if isinstance(e, str) else ".".join(e["field"].split(".")[:2])
        for e in body.get("errors", ())
    }
    files = body.get("files") or {}
    return {
        "faults": faults,
        "is_published": body.get("is_published"),
        "version": isinstance(files, dict) and "pids" in body and body["metadata"].get("version"),
        "has_doi": "doi" in body.get("pids", {}),
        "checksums": {key: entry["checksum"] for key, entry in files.get("entries", {}).items()},
        "file": [body.get("key"), body.get("checksum"), "key" in body and body["status"]],
        "entries": [(entry["key"], entry["status"]) for entry in body.get("entries", ())],
    }


def test_every_recorded_exchange():
    server, ours = Zenodo(), {}
    for case in map(json.loads, RECORDED):
        path = re.sub(r"(?<=records/)\d+", lambda m: ours[m[0]], case["url"].partition(":5000")[2])
        request = (
            [{"key": f"k{n}"} for n in range(101)] if case["label"] == "101" else case["request"]
        )
        upload = next((c for sign, c in UPLOADS.items() if sign in case["label"] + path), b"abc")
        token = {} if case["label"] == "noauth" else {"Authorization": f"Bearer {TOKEN}"}
        body = upload if path.endswith("/content") else json.dumps(request)

        status, headers, content = server(case["method"], path, token | case["headers"], body)

        answer, real = json.loads(content or '""'), case["body"]
        if case["label"] == "legacy body to rdm":  # Its list of faults was shortened.
            answer["errors"] = [e for e in answer["errors"] if e["field"] != "metadata.upload_type"]
        assert (status, essentials(answer)) == (case["status"], essentials(real)), case["label"]
        if isinstance(real, dict) and "parent" in real:
            for theirs, mine in ((real, answer), (real["parent"], answer["parent"])):
                assert ours.setdefault(theirs["id"], mine["id"]) == mine["id"], case["label"]
        if case["location"]:
            assert headers["Location"].endswith(ours[case["location"].rpartition("/")[2]])
    assert len(RECORDED) == 63
