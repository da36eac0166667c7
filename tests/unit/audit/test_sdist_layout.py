"""An sdist is one directory of plain members, as PyPI demands."""

import io
import tarfile

import pytest
from support.wheels import HEAD

pytestmark = pytest.mark.in_process

PKG_INFO = "demo-1.0/PKG-INFO"


def pack(project, names, pax_headers=None):
    """A name that ends in a slash is a directory. The last member gets `pax_headers`."""
    path = project.root / "demo-1.0.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for name in names:
            entry = tarfile.TarInfo(name)
            if name.endswith("/"):
                entry.type = tarfile.DIRTYPE
            else:
                entry.size = len(HEAD)
            if pax_headers and name == names[-1]:
                entry.pax_headers = pax_headers
            archive.addfile(entry, io.BytesIO(HEAD.encode()))
    return path


def refusal(project, path):
    (finding,) = project.run("check", path, "--json", status=1).json["findings"]
    assert (finding["rule"], finding["severity"]) == ("archive", "error")
    return finding["message"]


@pytest.mark.parametrize("names", [[PKG_INFO], ["demo-1.0/", PKG_INFO, "demo-1.0/empty/"]])
def test_one_top_directory_passes(project, names):
    project.run("check", pack(project, names))


@pytest.mark.parametrize(
    ("names", "stray"),
    [
        ([PKG_INFO, "other/x"], "other/x lies outside demo-1.0/"),
        ([PKG_INFO, "other/"], "other lies outside demo-1.0/"),
        ([PKG_INFO, "demo-1.0.1/x"], "demo-1.0.1/x lies outside demo-1.0/"),
        ([PKG_INFO, "README"], "README lies outside demo-1.0/"),
        (["demo-1.0/x", "other/PKG-INFO"], "other/PKG-INFO lies outside demo-1.0/"),
        (["._demo-1.0", PKG_INFO], "._demo-1.0 lies in no directory"),
        (["./", f"./{PKG_INFO}"], ". lies in no directory"),
    ],
)
def test_a_member_beside_the_top_directory_is_refused(project, names, stray):
    assert stray in refusal(project, pack(project, names))


def test_a_member_that_a_pax_header_makes_sparse_is_refused(project):
    headers = {"GNU.sparse.size": "4096", "GNU.sparse.map": f"0,{len(HEAD)}"}
    path = pack(project, [PKG_INFO, "demo-1.0/hole"], headers)
    assert "demo-1.0/hole is a sparse file" in refusal(project, path)
