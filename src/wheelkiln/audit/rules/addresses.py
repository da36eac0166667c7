"""Checks the URLs and email addresses in metadata, with the libraries that PyPI uses for that."""

from collections.abc import Iterator
from email.utils import getaddresses

from packaging.metadata import RawMetadata

from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, Rule

URL = Rule("url", only_for_pypi=True)
URL_LABEL = Rule("url-label", only_for_pypi=True)
EMAIL = Rule("email", only_for_pypi=True)

_LONGEST_URL_LABEL = 32


def check_urls(metadata: RawMetadata) -> Iterator[Finding]:
    """Report each URL, and each label of one, that PyPI would refuse."""
    urls_by_field = {
        "Home-page": metadata.get("home_page"),
        "Download-URL": metadata.get("download_url"),
    }
    for label, project_url in metadata.get("project_urls", {}).items():
        urls_by_field[f"Project-URL {label!r}"] = project_url
        if not 0 < len(label) <= _LONGEST_URL_LABEL:
            message = f"The URL label {label!r} must have 1 to {_LONGEST_URL_LABEL} characters."
            yield Finding(URL_LABEL, message)

    for field, url in urls_by_field.items():
        if url is not None and not _is_web_url(url):
            hint = "Write a whole URL that starts with https:// or http://."
            yield Finding(URL, f"PyPI refuses {url!r} as {field}. {hint}")


def _is_web_url(url: str) -> bool:
    """Return whether the text is a valid http or https URL."""
    from rfc3986 import exceptions, uri_reference, validators

    validator = validators.Validator()
    validator.allow_schemes("http", "https")
    validator.require_presence_of("scheme")
    validator.check_validity_of("scheme", "host", "port", "path", "query")
    try:
        validator.validate(uri_reference(url).normalize())
    except exceptions.ValidationError:
        return False
    return True


def check_email_addresses(metadata: RawMetadata) -> Iterator[Finding]:
    """Report each invalid address of an author or a maintainer."""
    fields = {
        "Author-email": metadata.get("author_email"),
        "Maintainer-email": metadata.get("maintainer_email"),
    }
    for field, text in fields.items():
        addresses = [address for _name, address in getaddresses([text or ""]) if address]
        # PyPI checks a field only if it holds one address.
        severity = ERROR if len(addresses) == 1 else WARNING
        for address in addresses:
            fault = _find_address_fault(address)
            if fault:
                message = f"{address!r} in {field} is not a valid address. {fault}"
                yield Finding(EMAIL, message, severity)


def _find_address_fault(address: str) -> str | None:
    """Return a sentence on why the email address is invalid, or None if it is valid."""
    from email_validator import EmailNotValidError, validate_email

    try:
        validate_email(address, check_deliverability=False)
    except EmailNotValidError as error:
        return str(error)
    return None
