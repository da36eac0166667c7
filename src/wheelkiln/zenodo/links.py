"""Zenodo's rules for keys that point elsewhere: identifiers, grants and communities."""

from wheelkiln.zenodo import vocabulary
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value

_IDENTIFIER_HINT = "Write a DOI, a URL with https://, an arXiv id or an ISBN."


def related_identifiers(value: Value, name: str, findings: Findings) -> None:
    keys = ("identifier", "relation", "resource_type", "scheme")
    example = '{"identifier": "10.1234/abc", "relation": "cites"}'
    for link in findings.objects(value, name, keys, example):
        if findings.required_text(link, "identifier", "a related identifier", _IDENTIFIER_HINT):
            _identifier(link.get("identifier"), findings)
        hint = "Add one, such as cites, isSupplementTo or isDocumentedBy."
        if findings.required_text(link, "relation", "a related identifier", hint):
            _relation(link.get("relation"), findings)
        if link.get("resource_type").data:
            findings.one_of(link.get("resource_type"), "resource_type", vocabulary.RESOURCE_TYPES)
    if isinstance(value.data, list):
        message = f"{name} replaces Zenodo's own link to the release's tag."
        findings.warn("tag-link", message, value.location, "Have the repository's URL among them.")


def _identifier(value: Value, findings: Findings) -> None:
    import idutils

    try:
        schemes = idutils.detect_identifier_schemes(value.text.strip())
    except ValueError:  # a malformed URL, which stops the server too
        schemes = []
    if not schemes:
        message = f"Zenodo cannot tell what kind of identifier {value.shown()} is."
        findings.error("identifier", message, value.location, _IDENTIFIER_HINT)
    elif not set(schemes) & set(vocabulary.IDENTIFIER_SCHEMES):
        message = f"{value.shown()} is of the kind {schemes[0]}, which Zenodo may not allow."
        findings.dropped("identifier", message, value.location, _IDENTIFIER_HINT)


def _relation(value: Value, findings: Findings) -> None:
    alternate = vocabulary.ALTERNATE_IDENTIFIER
    if value.text.lower() == alternate.lower():
        findings.one_of(value, "relation", [alternate])
    else:
        findings.one_of(value, "relation", [*vocabulary.RELATIONS, alternate], any_case=True)


def grants(value: Value, name: str, findings: Findings) -> None:
    hint = "Write FUNDER::AWARD, where FUNDER is the funder's DOI."
    for grant in findings.objects(value, name, ["id"], '{"id": "FUNDER::AWARD"}'):
        if not findings.required_text(grant, "id", "a grant", hint):
            continue
        award = grant.get("id")
        if not all(award.text.split("::", 1)):
            findings.error("grant", f"{award.shown()} is not a grant id.", award.location, hint)
        else:
            message = f"the release fails unless Zenodo knows the award {award.shown()}."
            findings.warn(
                "unverified", message, award.location, "Look it up in Zenodo's upload form."
            )


def communities(value: Value, name: str, findings: Findings) -> None:
    if value.data is None:
        return
    for community in findings.objects(value, name, ["identifier"], '{"identifier": "NAME"}'):
        findings.required_text(community, "identifier", "a community", "Add the name in its URL.")
    if value.items:
        message = "communities has no effect on a GitHub release."
        findings.warn(
            "no-effect", message, value.location, "Submit the record from its Zenodo page."
        )


def doi(value: Value, name: str, findings: Findings) -> None:
    import idutils

    if not value.data or not findings.is_text(value, name):
        return
    hint = "Remove it: Zenodo makes a DOI for each release."
    if idutils.is_doi(value.text):
        findings.warn("no-effect", "doi has no effect on a GitHub release.", value.location, hint)
    else:
        findings.error("doi", f"{value.shown()} is not a DOI.", value.location, hint)
