"""Looks up what only the server knows: its funders, awards and communities."""

from urllib.parse import quote, urlencode

from wheelkiln import console
from wheelkiln.errors import ConfigError
from wheelkiln.zenodo.client import Client, Json, NotFound

# Zenodo reads a grant without a funder as one of the European Commission.
_DEFAULT_FUNDER = "10.13039/501100000780"


def funding(client: Client, grant: str) -> Json:
    """.zenodo.json may name a funder by its DOI, and the records API takes only its own id."""
    named, _, number = (grant if "::" in grant else f"{_DEFAULT_FUNDER}::{grant}").partition("::")
    field = "identifiers.identifier" if named.startswith("10.") else "id"
    funders = _ids(client, "funders", field, named)
    if len(funders) != 1:
        message = f"The grant {grant!r} fits {len(funders)} of the funders at {client.site}."
        raise ConfigError(message, f"Name the funder by its ROR id, as in 00k4n6c32::{number}.")
    award = {"id": f"{funders[0]}::{number}"}
    if award["id"] not in _ids(client, "awards", "id", award["id"]):
        console.warn(f"Zenodo does not list the grant {grant!r}, so it gets only that number.")
        award = {"number": number}
    return {"funder": {"id": funders[0]}, "award": award}


def community_id(client: Client, name: str) -> str:
    try:
        return str(client.call("GET", f"/communities/{quote(name, safe='')}")["id"])
    except NotFound:
        hint = "Use the name in its URL. The sandbox has other communities than Zenodo itself."
        raise ConfigError(f"{client.site} has no community {name!r}.", hint) from None


def _ids(client: Client, vocabulary: str, field: str, value: str) -> list[str]:
    phrase = value.replace("\\", "\\\\").replace('"', '\\"')
    query = urlencode({"q": f'{field}:"{phrase}"'})
    return [hit["id"] for hit in client.call("GET", f"/{vocabulary}?{query}")["hits"]["hits"]]
