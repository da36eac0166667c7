"""These are Zenodo's rules for keys that point elsewhere: identifiers, grants and communities."""

from wheelkiln.zenodo import vocabulary
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value

_IDENTIFIER_HINT = "Write a DOI, a URL with https://, an arXiv id or an ISBN."
_RELATION_HINT = "Add one, such as cites, isSupplementTo or isDocumentedBy."
_GRANT_HINT = "Write FUNDER::AWARD, where FUNDER is the funder's DOI."


def check_related_identifiers(links: Value, key: str, findings: Findings) -> None:
    """Check a list of links to other works, each with an identifier and a relation."""
    link_keys = ("identifier", "relation", "resource_type", "scheme")
    example = '{"identifier": "10.1234/abc", "relation": "cites"}'
    for link in findings.expect_objects(links, key, link_keys, example):
        if findings.expect_text_field(link, "identifier", "a related identifier", _IDENTIFIER_HINT):
            _check_identifier(link.get("identifier"), findings)
        if findings.expect_text_field(link, "relation", "a related identifier", _RELATION_HINT):
            _check_relation(link.get("relation"), findings)
        resource_type = link.get("resource_type")
        if resource_type.data:
            findings.expect_one_of(resource_type, "resource_type", vocabulary.RESOURCE_TYPES)

    if isinstance(links.data, list):
        message = f"{key} replaces Zenodo's own link to the release's tag."
        findings.warn("tag-link", message, links.location, "Have the repository's URL among them.")


def _check_identifier(identifier: Value, findings: Findings) -> None:
    """Report an identifier whose scheme (DOI, URL, ...) Zenodo cannot detect or may not allow."""
    import idutils  # The server detects schemes with this library too.

    try:
        schemes = idutils.detect_identifier_schemes(identifier.text.strip())
    except ValueError:  # A malformed URL, which stops the server too.
        schemes = []
    if not schemes:
        message = f"Zenodo cannot tell what kind of identifier {identifier.describe()} is."
        findings.error("identifier", message, identifier.location, _IDENTIFIER_HINT)
    elif set(schemes).isdisjoint(vocabulary.IDENTIFIER_SCHEMES):
        first_scheme = schemes[0]
        message = (
            f"{identifier.describe()} is of the kind {first_scheme}, which Zenodo may not allow."
        )
        findings.report_dropped("identifier", message, identifier.location, _IDENTIFIER_HINT)


def _check_relation(relation: Value, findings: Findings) -> None:
    """Report an unknown relation. Zenodo takes each in any case, but for isAlternateIdentifier."""
    alternate = vocabulary.ALTERNATE_IDENTIFIER
    if relation.text.lower() == alternate.lower():
        findings.expect_one_of(relation, "relation", [alternate])
    else:
        choices = [*vocabulary.RELATIONS, alternate]
        findings.expect_one_of(relation, "relation", choices, any_case=True)


def check_grants(grants: Value, key: str, findings: Findings) -> None:
    """Check the form of each grant's id, and warn that only the server knows if it exists."""
    for grant in findings.expect_objects(grants, key, ["id"], '{"id": "FUNDER::AWARD"}'):
        if not findings.expect_text_field(grant, "id", "a grant", _GRANT_HINT):
            continue
        grant_id = grant.get("id")
        # The id is FUNDER::AWARD, or the award alone.
        parts = grant_id.text.split("::", 1)
        if "" in parts:
            message = f"{grant_id.describe()} is not a grant id."
            findings.error("grant", message, grant_id.location, _GRANT_HINT)
        else:
            message = f"the release fails unless Zenodo knows the award {grant_id.describe()}."
            hint = "Look it up in Zenodo's upload form."
            findings.warn("unverified", message, grant_id.location, hint)


def check_communities(communities: Value, key: str, findings: Findings) -> None:
    """Check that each community has an identifier, and warn that a GitHub release ignores them."""
    if communities.data is None:
        return
    example = '{"identifier": "NAME"}'
    for community in findings.expect_objects(communities, key, ["identifier"], example):
        hint = "Add the name in its URL."
        findings.expect_text_field(community, "identifier", "a community", hint)
    if communities.items:
        message = "communities has no effect on a GitHub release."
        hint = "Submit the record from its Zenodo page."
        findings.warn("no-effect", message, communities.location, hint)


def check_doi(doi: Value, key: str, findings: Findings) -> None:
    """Report a DOI: a malformed one fails a GitHub release, and a valid one is ignored."""
    import idutils

    if not doi.data or not findings.expect_text(doi, key):
        return
    hint = "Remove it: Zenodo makes a DOI for each release."
    if idutils.is_doi(doi.text):
        findings.warn("no-effect", "doi has no effect on a GitHub release.", doi.location, hint)
    else:
        findings.error("doi", f"{doi.describe()} is not a DOI.", doi.location, hint)
