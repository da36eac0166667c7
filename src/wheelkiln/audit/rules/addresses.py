"""Rules for the URLs and email addresses in metadata, judged by the libraries that PyPI uses."""

from collections.abc import Iterator
from email.utils import getaddresses

from packaging.metadata import RawMetadata

from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding

_LONGEST_URL_LABEL = 32


def url_findings(raw: RawMetadata) -> Iterator[Finding]:
    labelled = raw.get("project_urls", {})
    for label in labelled:
        if not 0 < len(label) <= _LONGEST_URL_LABEL:
            message = f"The URL label {label!r} must have 1 to {_LONGEST_URL_LABEL} characters."
            yield Finding("url-label", message)
    urls = {"Home-page": raw.get("home_page"), "Download-URL": raw.get("download_url")}
    urls |= {f"Project-URL {label!r}": url for label, url in labelled.items()}
    for field, url in urls.items():
        if url is not None and not _is_web_url(url):
            way_out = "Write a whole URL that starts with https:// or http://."
            yield Finding("url", f"PyPI refuses {url!r} as {field}. {way_out}")


def _is_web_url(url: str) -> bool:
    from rfc3986 import exceptions, uri_reference, validators

    validator = validators.Validator().allow_schemes("http", "https").require_presence_of("scheme")
    validator.check_validity_of("scheme", "host", "port", "path", "query")
    try:
        validator.validate(uri_reference(url).normalize())
    except exceptions.ValidationError:
        return False
    return True


def email_findings(raw: RawMetadata) -> Iterator[Finding]:
    """PyPI judges a field only if it holds one address."""
    fields = {"Author": raw.get("author_email"), "Maintainer": raw.get("maintainer_email")}
    for role, text in fields.items():
        addresses = [address for _, address in getaddresses([text or ""]) if address]
        for address in addresses:
            if fault := _email_fault(address):
                message = f"{address!r} in {role}-email is not a valid address. {fault}"
                yield Finding("email", message, ERROR if len(addresses) == 1 else WARNING)


def _email_fault(address: str) -> str:
    from email_validator import EmailNotValidError, validate_email

    try:
        validate_email(address, check_deliverability=False)
    except EmailNotValidError as error:
        return str(error)
    return ""
