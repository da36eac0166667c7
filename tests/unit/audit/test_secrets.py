"""What counts as a secret in an archive, and what only looks like one."""

import json
import string
import textwrap
import tracemalloc

import pytest
from support.keys import private_key
from support.wheels import HEAD, make_sdist, make_wheel

from wheelkiln.audit.rules.upload import file_findings
from wheelkiln.audit.secretsearch import SecretFinder
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.check import check
from wheelkiln.wheel.archive import Archive

KEY = private_key()
HEADER, FOOTER = KEY.splitlines()[0], KEY.splitlines()[-1]
ENCRYPTED = "-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0123456789ABCDEF\n\n"


def members_with(rule, path):
    return [finding.member for finding in file_findings(path) if finding.rule == rule]


@pytest.mark.parametrize(
    ("text", "is_key"),
    [
        (KEY, True),
        ("\ufeff" + KEY.replace("\n", "\r\n"), True),
        (private_key("OPENSSH PRIVATE KEY"), True),
        (private_key("PGP PRIVATE KEY BLOCK"), True),
        (private_key("RSA PRIVATE KEY").replace("-----\n", ENCRYPTED, 1), True),
        (private_key("CERTIFICATE") + KEY, True),
        (f"{HEADER}\nshort\n{FOOTER}", True),
        (json.dumps({"private_key": KEY}), True),
        ("key: |\n" + textwrap.indent(KEY, "  "), True),
        ("".join(f'    b"{line}\\n"\n' for line in KEY.splitlines()), True),
        (f"\0\1{KEY}\0", True),
        (private_key("CERTIFICATE") + private_key("PUBLIC KEY"), False),
        (f'START = b"{HEADER}"\nEND = b"{FOOTER}"', False),
        (f'pem = "{HEADER}\\n" + key + "\\n{FOOTER}"', False),
        (f"{HEADER}\n...\n{FOOTER}", False),
        (f"{HEADER}\n\0{FOOTER}\n\0", False),
    ],
    ids=lambda value: str(value) if isinstance(value, bool) else "",
)
def test_a_private_key_is_found_in_any_member(tmp_path, text, is_key):
    expected = ["demo/data"] if is_key else []
    assert members_with("secret", make_wheel(tmp_path, {"demo/data": text.encode()})) == expected
    sdist = make_sdist(tmp_path, {"PKG-INFO": HEAD, "demo/data": text})
    assert members_with("secret", sdist) == expected


@pytest.mark.parametrize(
    ("start", "length"), [("pypi-Ag", 150), ("ghp_", 36), ("github_pat_", 82), ("glpat-", 20)]
)
def test_a_token_is_found_in_an_ordinary_file_and_an_example_is_not(tmp_path, start, length):
    random_part = (string.ascii_letters * 3)[:length]
    files = {
        "demo/upload.sh": f"TOKEN={start}{random_part}\n".encode(),
        "demo/manual.txt": f"TOKEN={start}{'x' * length}\n".encode(),
        "demo/pattern.py": f'START = "{start}"\n'.encode(),
    }
    assert members_with("secret", make_wheel(tmp_path, files)) == ["demo/upload.sh"]


def test_a_key_is_found_wherever_its_file_is_cut_into_pieces():
    content = b"x" * 2000 + KEY.encode()
    for cut in range(1990, 2120):
        finder = SecretFinder("data")
        finder.feed(content[:cut])
        finder.feed(content[cut:])
        assert finder.found, cut


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        *((name, True) for name in (".env", "prod.env", ".ssh/config", ".bash_history", "a.P12")),
        *((name, False) for name in (".env.example", "example.env", "cacert.pem", "secrets.py")),
    ],
)
def test_a_member_is_also_judged_by_its_name(tmp_path, name, is_secret):
    wheel = make_wheel(tmp_path, {f"demo/{name}": b"A=1"})
    assert bool(members_with("secret", wheel)) == is_secret


@pytest.mark.parametrize(
    ("name", "text", "is_secret"),
    [
        (".npmrc", "//example.org/:_authToken=abc", True),
        (".envrc", "export API_KEY='abc'", True),
        (".npmrc", "package-lock=false\n//example.org/:_authToken=${TOKEN}", False),
        (".envrc", "use flake", False),
    ],
)
def test_a_file_of_settings_is_judged_by_its_content(tmp_path, name, text, is_secret):
    assert bool(members_with("secret", make_wheel(tmp_path, {name: text.encode()}))) == is_secret


@pytest.mark.parametrize(
    ("login", "is_password"),
    [
        ("git+https://bot:sesame@", True),
        ("https://:sesame@", True),
        ("https://bot:se%40same@", True),
        ("git+https://ghp_sesame0123456789abcdef@", True),
        ("git+ssh://git@", False),
        ("https://bot:${TOKEN}@", False),
        ("postgresql://scott:tiger@", False),
        ("https://", False),
    ],
)
def test_a_password_in_a_url_is_an_error_and_is_not_printed(tmp_path, login, is_password):
    requirement = f"dep @ {login}example.org/dep.git@v1"
    wheel = make_wheel(tmp_path, metadata=f"{HEAD}Requires-Dist: {requirement} (\n")
    sdist = make_sdist(tmp_path, {"PKG-INFO": HEAD, "requirements-dev.txt": requirement})
    findings = check([Artifact(wheel), Artifact(sdist)])
    with_password = [path for path, finding in findings if finding.rule == "password"]
    assert with_password == ([wheel, sdist] if is_password else [])
    assert "sesame" not in str([finding.message for _path, finding in findings])


@pytest.mark.parametrize(("for_pypi", "severity"), [(True, "error"), (False, "warning")])
def test_a_bare_wheelkiln_is_an_error_on_pypi(tmp_path, for_pypi, severity):
    pyproject = '[build-system]\nrequires = ["WheelKiln>=1"]\nbuild-backend = "wheelkiln.backend"'
    sdist = make_sdist(tmp_path, {"PKG-INFO": HEAD, "pyproject.toml": pyproject})
    wheel = make_wheel(tmp_path, metadata=f"{HEAD}Requires-Dist: wheelkiln\n")
    findings = check([Artifact(sdist), Artifact(wheel)], for_pypi=for_pypi)
    assert [(f.rule, f.severity) for _path, f in findings] == [("unclaimed-name", severity)] * 2


def test_each_member_is_inflated_once_and_never_held_whole(tmp_path, monkeypatch):
    size = 32 << 20
    library = b"\x7fELF" + bytes(size)
    files = {"demo/a.so": library, "demo/copy.so": library, "demo/data": bytes(size)}
    wheel = make_wheel(tmp_path, files)
    check([Artifact(make_wheel(tmp_path / "small"))])  # This imports the rules.
    inflate, inflated = Archive._inflate, []

    def counting(archive, member, read_size):
        for chunk, offset in inflate(archive, member, read_size):
            inflated.append(len(chunk))
            yield chunk, offset

    monkeypatch.setattr(Archive, "_inflate", counting)
    tracemalloc.start()
    try:
        check([Artifact(wheel)], for_pypi=False)
        _now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 3 * size < sum(inflated) < 3.25 * size  # The start of each is read for its format.
    assert peak < size / 2
