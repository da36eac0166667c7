"""Fills an empty InvenioRDM, writes a user's token to a file, and serves the REST API.

It runs in InvenioRDM's own environment. All is done in one process, since each start is slow.
"""

import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import invenio_rdm_records.fixtures
import yaml
from invenio_access.permissions import system_identity
from invenio_accounts.proxies import current_datastore
from invenio_app.factory import create_app
from invenio_db import db
from invenio_oauth2server.models import Token
from invenio_rdm_records.fixtures import FixturesEngine
from invenio_search import current_search
from werkzeug.serving import run_simple

INSTANCE = Path(os.environ["INVENIO_INSTANCE_PATH"])
STOCK_VOCABULARIES = Path(invenio_rdm_records.fixtures.__file__).with_name("data")
# Loading all their terms would take minutes. The other vocabularies are complete.
KEPT_TERMS = {"languages": ("eng", "deu"), "names": (), "code:programmingLanguages": ("cuda",)}


def shorten_vocabularies():
    stock = yaml.safe_load((STOCK_VOCABULARIES / "vocabularies.yaml").read_bytes())
    directory = INSTANCE / "app_data"
    directory.mkdir()
    shortened = {}
    for name, kept_ids in KEPT_TERMS.items():
        content = (STOCK_VOCABULARIES / stock[name]["data-file"]).read_bytes()
        terms = [
            term for term in yaml.load(content, yaml.CSafeLoader) if term.get("id") in kept_ids
        ]
        (directory / f"{name}.yaml").write_text(yaml.safe_dump(terms))
        shortened[name] = stock[name] | {"data-file": f"{name}.yaml"}
    (directory / "vocabularies.yaml").write_text(yaml.safe_dump(shortened))
    (directory / "users.yaml").write_text("[]")  # The stock file adds an administrator.


def run_command(app, *words):
    result = app.test_cli_runner().invoke(args=words, catch_exceptions=False)
    if result.exit_code:
        sys.exit(result.output)


def create_indexes():
    """`invenio index init` does the same, but cannot read conda-forge's "2.19.1-SNAPSHOT"."""
    list(current_search.put_templates())
    list(current_search.put_component_templates())
    list(current_search.put_index_templates())
    list(current_search.create())


def create_token():
    user = current_datastore.create_user(
        email="depositor@example.org", active=True, confirmed_at=datetime.now(UTC)
    )
    db.session.commit()
    token = Token.create_personal("tests", user.id)
    db.session.commit()
    return token.access_token


def main(token_file):
    shorten_vocabularies()
    app = create_app()
    with app.app_context():
        run_command(app, "db", "create")
        run_command(app, "files", "location", "create", "--default", "local", f"{INSTANCE}/files")
        create_indexes()
        FixturesEngine(system_identity).run()
        Path(token_file).write_text(create_token())
    run_simple("127.0.0.1", json.loads(os.environ["SERVER_PORTS"])["invenio"], app, threaded=True)


if __name__ == "__main__":
    main(sys.argv[1])
