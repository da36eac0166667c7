"""This module looks up what only the server knows: its communities and vocabularies."""

from urllib.parse import quote, urlencode

from wheelkiln import console
from wheelkiln.errors import ConfigError
from wheelkiln.zenodo import answers
from wheelkiln.zenodo.client import Client, NotFound
from wheelkiln.zenodo.value import Json

# Zenodo reads a grant without a funder as one of the European Commission.
_DEFAULT_FUNDER = "10.13039/501100000780"
_DOI_PREFIX = "10."


def look_up_funding(client: Client, grant_id: str) -> Json:
    """Return the records API's funding entry for a grant id such as FUNDER::AWARD.

    An award that Zenodo does not list is given by its number alone, with a warning.
    """
    if "::" in grant_id:
        funder, _, award_number = grant_id.partition("::")
    else:
        funder = _DEFAULT_FUNDER
        award_number = grant_id

    # .zenodo.json may name a funder by its DOI, and the records API takes only its own id.
    funder_field = "identifiers.identifier" if funder.startswith(_DOI_PREFIX) else "id"
    funder_ids = _search_ids(client, "funders", funder_field, funder)
    if len(funder_ids) != 1:
        raise ConfigError(
            f"The grant {grant_id!r} fits {len(funder_ids)} of the funders at {client.site_url}.",
            f"Name the funder by its ROR id, as in 00k4n6c32::{award_number}.",
        )
    funder_id = funder_ids[0]

    award_id = f"{funder_id}::{award_number}"
    if award_id in _search_ids(client, "awards", "id", award_id):
        award = {"id": award_id}
    else:
        console.warn(f"Zenodo does not list the grant {grant_id!r}, so it gets only that number.")
        award = {"number": award_number}
    return {"funder": {"id": funder_id}, "award": award}


def look_up_community_id(client: Client, name: str) -> str:
    """Return the id of the community that has `name` in its URL, or raise ConfigError."""
    try:
        community = client.request(
            "GET", f"/communities/{quote(name, safe='')}", expect=answers.TERM
        )
    except NotFound:
        hint = "Use the name in its URL. The sandbox has other communities than Zenodo itself."
        raise ConfigError(f"{client.site_url} has no community {name!r}.", hint) from None
    return str(community["id"])


def has_term(client: Client, vocabulary: str, term_id: str) -> bool:
    """Return whether one of the server's vocabularies, such as licenses, has a term."""
    path = f"/vocabularies/{vocabulary}/{quote(term_id, safe='')}"
    try:
        client.request("GET", path, expect=answers.TERM)
    except NotFound:
        return False
    return True


def _search_ids(client: Client, vocabulary: str, field: str, value: str) -> list[str]:
    """Return the ids of the entries in a vocabulary, such as funders, whose field has a value."""
    escaped_value = value.replace("\\", "\\\\").replace('"', '\\"')
    query = urlencode({"q": f'{field}:"{escaped_value}"'})
    page = client.request("GET", f"/{vocabulary}?{query}", expect=answers.page_of(answers.TERM))[
        "hits"
    ]
    return [entry["id"] for entry in page["hits"]]
